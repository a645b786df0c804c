#include "consumer/engine/discovery.h"

#include <runnel/pattern.h>

#include <algorithm>

#include "stream/base/logging.h"

// The callbacks hold `this`, which is safe because the reader stops its loop before it lets go.
namespace runnel::consumer {
namespace {

// A topic may be deleted, or its right revoked, between being found and being subscribed to.
Result<> unless_gone(const Result<>& subscribed) {
  const bool has_gone = failed_with(subscribed, ErrorCode::topic_deleted) ||
                        failed_with(subscribed, ErrorCode::unknown_topic);
  return has_gone ? Result<>{} : subscribed;
}

auto reporting_to(const Fetcher::Done& done) {
  return [done](const Result<wire::DoneT>& answer) { done(without_value(answer)); };
}

}  // namespace

struct Discovery::Search {
  std::string pattern;
  From from;
  Fetcher::Done done;
  /// The listing, and each subscription that it has started.
  std::size_t unfinished = 1;
  Result<> result;

  void finish_one(const Result<>& part) {
    if (result) result = part;
    if (--unfinished == 0) done(result);
  }
};

void Discovery::add(const std::string& pattern, From from, const Fetcher::Done& done,
                    bool is_stored) {
  if (!patterns_.try_emplace(pattern, false).second) return done({});
  const auto searched = [this, pattern, done, connections = connections_](const auto& result) {
    patterns_[pattern] = true;
    // The connection was lost during the listing. A topic that was made meanwhile may belong on a
    // page that was listed before.
    if (connections != connections_ && is_live()) {
      fetcher_->loop().post([this, pattern] { search(pattern, From::start(), in_background()); });
    }
    done(result);
  };
  store(pattern, from, [=, this](const Result<>& stored) {
    if (!stored) {
      if (!is_stored || stored.error().code() != ErrorCode::access_denied) return searched(stored);
      log(LogLevel::warning, "{}", stored.error().what());
    }
    watch({.patterns = {pattern}}, [this, pattern, from, searched](const auto& result) {
      // A named subscriber has its positions by now.
      const From start = fetcher_->options().subscriber.empty() ? from : From::start();
      if (result) {
        search(pattern, start, searched);
      } else {
        searched(result);
      }
    });
  });
}

// Once the broker has stored a pattern, it gives the reader a position in each matching topic that
// is made while the reader is away.
void Discovery::store(const std::string& pattern, From from, const Fetcher::Done& done) {
  const ReaderOptions& options = fetcher_->options();
  const bool named = !options.subscriber.empty();
  if (!named && options.group.empty()) return done({});
  const wire::LocateT start = locate_request(0, {}, from);
  connection_.call(wire::AddPatternT{.pattern = pattern,
                                     .origin = start.origin,
                                     .value = start.value,
                                     .group = named ? "" : options.group},
                   reporting_to(done));
}

bool Discovery::remove(const std::string& pattern) {
  if (patterns_.erase(pattern) == 0) return false;
  watch({.dropped = {pattern}}, [](const auto&) {});
  return true;
}

void Discovery::keep_claim() {
  claims_ = true;
  if (is_live()) fetcher_->never_end();
}

void Discovery::stop() {
  patterns_.clear();
  claims_ = false;
}

std::vector<std::string> Discovery::patterns() const {
  std::vector<std::string> all;
  all.reserve(patterns_.size());
  for (const auto& [pattern, searched] : patterns_) all.push_back(pattern);
  return all;
}

void Discovery::watch(wire::WatchTopicsT change, const Fetcher::Done& done) {
  if (!is_live()) return done({});
  fetcher_->never_end();
  connection_.call(std::move(change), reporting_to(done));
}

void Discovery::search(const std::string& pattern, From from, const Fetcher::Done& done) {
  next_page(std::make_shared<Search>(Search{pattern, from, done}), "");
}

void Discovery::next_page(const std::shared_ptr<Search>& search, const std::string& after) {
  const auto listed = [this, search](Result<wire::TopicPageT> page) {
    if (!page || page.value().topics.empty() || !patterns_.contains(search->pattern)) {
      return search->finish_one(without_value(page));
    }
    for (const auto& topic : page.value().topics) {
      ++search->unfinished;
      fetcher_->subscribe(
          from_wire(*topic), search->from,
          [search](const auto& result) { search->finish_one(unless_gone(result)); },
          Fetcher::Reason::pattern);
    }
    next_page(search, page.value().topics.back()->name);
  };
  connection_.call<wire::TopicPageT>(
      wire::ListTopicsT{.after = after, .pattern = search->pattern, .to_read = true}, listed);
}

void Discovery::on_connected() {
  ++connections_;
  if (claims_) {
    connection_.call<wire::PatternsT>(wire::ClaimSubscriberT{.name = fetcher_->options().group},
                                      [this](const auto& answer) {
                                        if (!answer && answer.error().outcome() == Outcome::failed)
                                          fetcher_->fail(answer.error(), true);
                                      });
  }
  if (patterns_.empty() || !is_live()) return;
  watch({.patterns = patterns()}, in_background());
  for (const auto& [pattern, searched] : patterns_) {
    if (searched) search(pattern, From::start(), in_background());
  }
}

void Discovery::on_push(wire::Message& message) {
  const auto* const topic = message.AsTopicState();
  const auto matches = [&](const auto& pending) {
    return topic_matches(pending.first, topic->name);
  };
  if (topic != nullptr && std::ranges::any_of(patterns_, matches))
    fetcher_->subscribe(from_wire(*topic), From::start(), in_background(),
                        Fetcher::Reason::pattern);
}

// A lost connection is reported by the fetcher, and the next one searches again.
Fetcher::Done Discovery::in_background() const {
  return [this](const Result<>& result) {
    const std::optional<Error> failure = error_of(unless_gone(result));
    if (!failure || !connection_.connected() || failure->outcome() == Outcome::unknown) return;
    if (failure->code() == ErrorCode::out_of_range)
      return log(LogLevel::warning, "passing over a new topic: {}", failure->what());
    // The failure is posted, because this may be running under the fetcher's lock.
    fetcher_->loop().post([this, failure] { fetcher_->fail(*failure, false); });
  };
}

}  // namespace runnel::consumer
