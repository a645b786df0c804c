#include "consumer/reader_session.h"

#include "stream/base/logging.h"
#include "stream/base/names.h"

namespace runnel::consumer {
namespace {

std::shared_ptr<Fetcher> start_fetcher(Client& client, ReaderOptions options, Fetcher::Mode mode) {
  if (!options.subscriber.empty()) {
    if (!options.group.empty())
      throw Error{ErrorCode::invalid_argument, "a reader has a group or a subscriber id, not both"};
    check_name("subscriber", options.group = options.subscriber);
  }
  if (!options.group.empty()) check_name("group", options.group);
  if (!options.group.empty() && options.to && options.to->kind == From::Kind::event_time) {
    throw Error{ErrorCode::invalid_argument,
                "a group cannot end at an event time: its position would pass the later records "
                "that lie in between. End it at an offset or a commit time"};
  }
  if (options.ack_interval < 1ms || options.ack_interval > 24h || options.read_ahead_bytes == 0) {
    throw Error{
        ErrorCode::invalid_argument,
        "the ack interval must be from 1 ms to 24 hours, and the read-ahead at least 1 byte"};
  }
  std::shared_ptr<Fetcher> fetcher;
  client.loop().run(
      [&] { fetcher = Fetcher::start(client.loop(), client.connection(), options, mode); });
  return fetcher;
}

}  // namespace

ReaderSession::ReaderSession(std::string_view broker, const ClientOptions& client,
                             const ReaderOptions& options, Fetcher::Mode mode)
    : client_{broker, client},
      cursor_{std::make_shared<RecordCursor>(start_fetcher(client_, options, mode))},
      discovery_{std::make_shared<Discovery>(client_.connection(),
                                             cursor_->fetcher().shared_from_this())} {
  // The latest observer hears of a new connection first. So discovery is added after the fetcher,
  // and claims the subscriber's id before the fetcher joins any topic.
  client_.loop().run([this] { client_.connection().observe(discovery_); });
}

ReaderSession::~ReaderSession() {
  close_or_log("a reader", [this] {
    // An application that has just heard that the broker is away should not wait for it again.
    if (last_ack_timed_out_) return;
    if (const auto lock = cursor_->fetcher().lock(); cursor_->fetcher().offline()) return;
    close();
  });
  client_.loop().stop();
}

void ReaderSession::resume_subscriber() {
  const auto stored = client_.request<wire::PatternsT>(
      wire::ClaimSubscriberT{.name = cursor_->fetcher().options().subscriber});
  client_.loop().run([this] { discovery_->keep_claim(); });
  for (const std::string& pattern : stored.patterns) {
    await([&](const Fetcher::Done& done) { discovery_->add(pattern, From::start(), done, true); });
  }
  client_.request(wire::PingT{});
}

void ReaderSession::subscribe(std::string_view topic, std::optional<From> from) {
  Fetcher& fetcher = cursor().fetcher();
  const From start = from.value_or(fetcher.options().from);
  if (is_named() || has_wildcard(topic)) {
    add_pattern(std::string{topic}, start);
  } else {
    KnownTopic known = client_.find_topic(topic);
    await([&](const Fetcher::Done& done) { fetcher.subscribe(known, start, done); });
  }
  // The first assignment comes ahead of this answer, so the caller can seek at once.
  if (!fetcher.options().group.empty()) client_.request(wire::PingT{});
}

void ReaderSession::add_pattern(const std::string& pattern, From from) {
  check_pattern(pattern);
  try {
    await([&](const Fetcher::Done& done) { discovery_->add(pattern, from, done); });
  } catch (const Error& error) {
    if (error.code() != ErrorCode::broker_unavailable) unsubscribe(pattern);
    throw;
  }
}

std::vector<std::string> ReaderSession::patterns() {
  std::vector<std::string> all;
  client_.loop().run([&] { all = discovery_->patterns(); });
  return all;
}

void ReaderSession::store_positions(Duration timeout) try {
  last_ack_timed_out_ = false;
  await([this](const Fetcher::Done& done) { cursor_->fetcher().store_positions(done); },
        deadline_after(timeout));
} catch (const Error& error) {
  last_ack_timed_out_ = error.code() == ErrorCode::timed_out;
  throw;
}

void ReaderSession::unsubscribe(const std::string& topic) {
  Fetcher& fetcher = cursor().fetcher();
  client_.loop().run([&] {
    if (discovery_->remove(topic)) return;
    const auto lock = fetcher.lock();
    if (has_wildcard(topic) || !std::exchange(fetcher.subscription_of(topic).named, false)) {
      throw make_error(ErrorCode::invalid_argument, "the reader has no subscription {}",
                       quote(topic));
    }
  });
  leave([kept = patterns()](const Subscription& subscription) {
    return !subscription.named && !any_matches(kept, subscription.topic().info.name);
  });
  if (is_named()) client_.request(wire::RemovePatternT{.pattern = topic});
}

void ReaderSession::leave(const std::function<bool(const Subscription&)>& chosen,
                          Instant deadline) {
  cursor_->end_loan();
  await([this, chosen](const Fetcher::Done& done) { cursor_->fetcher().unsubscribe(chosen, done); },
        deadline);
}

void ReaderSession::close(Duration timeout) {
  if (std::exchange(closed_, true)) return;
  const Instant deadline = deadline_after(timeout);
  client_.loop().run([this] { discovery_->stop(); });
  leave([](const Subscription&) { return true; }, deadline);
  if (!is_named()) return;
  // The release is awaited, so that the id is free when this returns. Without a connection it
  // already is.
  await(
      [this](const Fetcher::Done& done) {
        if (!client_.connection().connected()) return done({});
        client_.connection().call(wire::ClaimSubscriberT{}, [done](const auto&) { done({}); });
      },
      deadline);
}

}  // namespace runnel::consumer
