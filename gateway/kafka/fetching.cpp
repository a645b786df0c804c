// Fetch, with its long poll.
#include <list>

#include "gateway/kafka/call.h"
#include "gateway/net/transport.h"
#include "stream/base/rare_path.h"

namespace runnel::kafka {
namespace {

constexpr std::size_t most_fetched_bytes = 16_MiB;
constexpr Duration longest_poll = 5min;
// Only a poll that is longer than this watches whether its peer has gone.
constexpr Duration watched_poll = 2s;
constexpr Meanings about_a_fetch{.damaged = Code::corrupt_message,
                                 .unavailable = Code::storage_error};
// A poll that waits with records in hand looks this often whether others need their memory.
constexpr Duration longest_sleep_with_records = 1s;
constexpr Duration longest_cold_pause = 32ms;
// About how far through its topic one turn takes a cold partition.
constexpr std::size_t cold_step_bytes = 4_MiB;

// A long poll may end a little early, so that one turn of the loop ends many idle polls.
Instant end_of_poll(Instant now, std::int32_t wait_ms) {
  const Duration wait = std::clamp<Duration>(1ms * wait_ms, 0ms, longest_poll);
  const Instant end = now + wait;
  return wait < 400ms ? end : end - end.time_since_epoch() % 32ms;
}

class Fetching {
 public:
  Fetching(Requester& requester, const Fetch& request)
      : requester_{requester},
        deadline_{end_of_poll(requester.loop().now(), request.max_wait_ms)},
        least_{static_cast<std::size_t>(std::max(request.min_bytes, 0))},
        most_{std::min<std::size_t>(std::max(request.max_bytes, 0), most_fetched_bytes)} {
    response_.topics.reserve(request.topics.size());
    for (const auto& [name, partitions] : request.topics) {
      auto& outcomes = response_.topics.emplace_back(OfTopic<Fetch::Outcome>{name}).partitions;
      outcomes.reserve(partitions.size());
      Source& source = sources_.emplace_back(Source{name});
      for (const Fetch::Partition& wanted : partitions) {
        source.parts.push_back({&outcomes.emplace_back(Fetch::Outcome{.index = wanted.index}),
                                static_cast<Offset>(wanted.offset),
                                static_cast<Offset>(wanted.offset),
                                static_cast<std::size_t>(std::max(wanted.max_bytes, 0))});
      }
    }
  }

  Async<Fetch::Response> run() {
    if (requester_.has_a_pace()) co_await keep_pace();
    for (bool is_woken = false;; is_woken = true) {
      for (Source& source : sources_) {
        if (requester_.turn.is_over()) co_await requester_.turn.give_way();
        try {
          co_await look_at(source, is_woken && bytes_ == 0);
        } catch (const std::exception&) {
          fail(source);
        }
      }
      if (!is_held_back_) co_await collect();
      if (is_over()) break;
      co_await wait();
    }
    for (Source& source : sources_) finish(source);
    co_return std::move(response_);
  }

 private:
  struct Part {
    Fetch::Outcome* outcome;
    Offset asked;
    Offset next;
    std::size_t room;
    bool is_cold = false;
    /// Where its next records are, if they were located together with another partition's.
    async::Notifications located{};

    [[nodiscard]] std::uint32_t index() const { return outcome->index; }
    [[nodiscard]] bool is_sound() const { return outcome->error == Code::none; }
    [[nodiscard]] bool is_empty() const { return outcome->batches.pieces.empty(); }
  };
  struct Source {
    const std::string& name;
    std::vector<Part> parts{};
    std::shared_ptr<const KnownTopic> known{};
    std::shared_ptr<async::TopicTail> tail{};

    [[nodiscard]] async::Places places() const {
      async::Places all;
      for (const Part& part : parts) all[part.index()] = part.next;
      return all;
    }
    [[nodiscard]] bool is_behind(const Part& part) const {
      return part.is_sound() && part.next < tail->end(part.index());
    }
    /// Whether several partitions may have cold records to read.
    [[nodiscard]] bool may_drift() const {
      return std::ranges::count_if(parts, [this](const Part& part) { return is_behind(part); }) >
                 1 &&
             known->info.cold_bytes > 0;
    }
  };

  /// By the commit time of their next batches.
  using ColdParts = std::multimap<Timestamp, Part*>;

  [[nodiscard]] bool is_over() const {
    return is_due_ || bytes_ >= least_ || requester_.loop().now() >= deadline_ ||
           requester_.transport.waiter().cancelled() ||
           (bytes_ > 0 && requester_.services.clients.memory.is_tight());
  }

  // An empty answer in time keeps the client from giving up on the connection.
  Async<> keep_pace() {
    co_await requester_.keep_pace(std::max(deadline_, requester_.loop().deadline_after(100ms)));
    is_due_ = is_held_back_ = requester_.delay() > Duration{};
    most_ = std::min<std::size_t>(most_, requester_.user().max_bytes_per_second);
  }

  void fail(Part& part, Code error) {
    *part.outcome = {.index = part.outcome->index, .error = error};
    is_due_ = true;
  }

  void fail(Source& source) {
    const Code error = requester_.current_status(about_a_fetch).code;
    for (Part& part : source.parts) fail(part, error);
  }

  // Some consumers stop at the end offset that they are told, so that must be up to date. The
  // broker is asked for it, unless the topic is quiet or its news has just woken this poll.
  Async<> look_at(Source& source, bool trusts_news) {
    requester_.user().require(Right::read, On::topic, source.name);
    if (trusts_news &&
        std::ranges::any_of(source.parts, [&](const Part& part) { return source.is_behind(part); }))
      co_return;
    const std::shared_ptr<CachedTopic> topic = requester_.services.topics.find(source.name);
    const bool is_quiet = topic->tail() && topic->tail()->is_quiet_at(source.places());
    if (!is_quiet || topic->tail()->partitions() > topic->known()->partitions())
      co_await topic->refresh();
    if (source.known && source.known->key != topic->known()->key)
      throw Refusal{Code::unknown_topic_or_partition, "the topic was deleted"};
    source.known = topic->known();
    source.tail = topic->tail();
    for (Part& part : source.parts) {
      if (part.index() >= source.known->partitions()) {
        fail(part, Code::unknown_topic_or_partition);
      } else if (part.asked < source.known->info.partitions[part.index()].first_offset ||
                 part.next > source.tail->end(part.index())) {
        fail(part, Code::offset_out_of_range);
      } else if (!source.is_behind(part)) {
        topic->followed_until = std::max(topic->followed_until, deadline_ + 1s);
      }
    }
  }

  Async<> collect() {
    awaits_cold_ = false;
    for (Source& source : sources_) {
      ColdParts cold;
      std::vector<Part*> behind;
      const bool may_drift = source.may_drift();
      for (Part& part : source.parts) {
        part.is_cold = false;
        part.located.clear();
        if (may_drift && source.is_behind(part)) behind.push_back(&part);
      }
      if (may_drift) co_await add_those_that_are_cold(cold, source, behind);
      // The cold partitions are served at the place of the one that is furthest behind. Clients
      // move the partitions that got records to the back, so that one comes first sooner or later.
      const Part* const earliest = cold.empty() ? nullptr : cold.begin()->second;
      for (Part& part : source.parts) {
        if (&part == earliest) co_await collect_in_step(source, cold);
        if (!part.is_cold && source.is_behind(part)) co_await try_to_collect(source, part, most_);
      }
    }
  }

  // A cold object has the records of all partitions. If they drifted apart, each of them would
  // fetch it again, so the one that is furthest behind is served first.
  Async<> collect_in_step(Source& source, ColdParts& cold) {
    const std::size_t share = cold_step_bytes / source.known->partitions();
    while (!cold.empty()) {
      Part& earliest = *cold.extract(cold.begin()).mapped();
      const Offset before = earliest.next;
      co_await try_to_collect(source, earliest, share);
      if (!source.is_behind(earliest)) continue;
      if (earliest.next <= before) break;
      const std::vector<Part*> served{&earliest};
      co_await add_those_that_are_cold(cold, source, served);
    }
  }

  Async<> add_those_that_are_cold(ColdParts& cold, const Source& source,
                                  const std::vector<Part*>& parts) {
    std::vector<async::Stretch> next_batches;
    next_batches.reserve(parts.size());
    for (const Part* part : parts)
      next_batches.push_back({part->index(), part->next, source.tail->end(part->index()), 1, 1});
    try {
      const std::vector<async::Notifications> found =
          co_await requester_.services.clients.reads.locate(*source.known, std::move(next_batches));
      for (std::size_t index = 0; index < parts.size(); ++index) {
        // Any gaps come ahead of the batch.
        const wire::Notification& batch = found[index].back();
        if (!batch.is_cold()) continue;
        parts[index]->is_cold = true;
        cold.emplace(Timestamp{std::chrono::nanoseconds{batch.commit_time_ns()}}, parts[index]);
      }
    } catch (const std::exception&) {
      for (Part* part : parts) stop_at_failure(*part);
    }
  }

  [[nodiscard]] static BatchCache::Wanted wanted_by(const Source& source, const Part& part,
                                                    std::size_t share) {
    return {part.index(), part.next, source.tail->end(part.index()), std::min(part.room, share),
            part.is_empty()};
  }

  // One request finds the records of `first` and of the later partitions that need a read. It
  // leaves out those that will probably not fit the answer, going by the topic's mean record size.
  Async<> locate_from(Source& source, Part& first) {
    const TopicInfo& topic = source.known->info;
    const std::uint64_t record_bytes =
        1 + topic.bytes / std::max<std::uint64_t>(topic.records(), 1);
    const std::size_t most = std::min(most_, requester_.services.clients.memory.fair_share());
    std::vector<Part*> parts;
    std::vector<async::Stretch> stretches;
    std::size_t expected = bytes_;
    for (Part& part : std::span{source.parts}.subspan(&first - source.parts.data())) {
      if (expected >= most) break;
      if (part.is_cold || !part.located.empty() || !source.is_behind(part)) continue;
      const BatchCache::Wanted wanted = wanted_by(source, part, most_);
      expected +=
          std::min(wanted.bytes / record_bytes + 1, wanted.end - wanted.offset) * record_bytes;
      if (requester_.services.batches.has(*source.known, wanted)) continue;
      parts.push_back(&part);
      stretches.push_back(BatchCache::stretch_for(wanted));
    }
    // A single stretch is found as part of its read.
    if (parts.size() < 2) co_return;
    rare_path<"kafka: one request locates several partitions">();
    std::vector<async::Notifications> found =
        co_await requester_.services.clients.reads.locate(*source.known, std::move(stretches));
    for (std::size_t index = 0; index < parts.size(); ++index)
      parts[index]->located = std::move(found[index]);
  }

  Async<> try_to_collect(Source& source, Part& part, std::size_t share) {
    if (requester_.turn.is_over()) co_await requester_.turn.give_way();
    try {
      co_await collect(source, part, share);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::not_fetched) {
        put_off(part);
      } else {
        stop_at_failure(part);
      }
    } catch (const std::exception&) {
      stop_at_failure(part);
    }
  }

  // If the partition has records in this answer, they are sent, and the next request meets the
  // error.
  void stop_at_failure(Part& part) {
    const Code error = requester_.current_status(about_a_fetch).code;
    if (part.is_empty()) fail(part, error);
    is_due_ = true;
  }

  // A partition that waits for the cold store must not hold up the others.
  void put_off(Part& part) {
    awaits_cold_ = true;
    if (part.is_empty()) part.next = part.asked;
  }

  Async<> collect(Source& source, Part& part, std::size_t share) {
    const Offset end = source.tail->end(part.index());
    for (const std::size_t before = bytes_; part.next < end && bytes_ - before <= share;) {
      if (bytes_ > 0 &&
          (is_full_ || part.room == 0 || bytes_ >= requester_.services.clients.memory.fair_share()))
        break;
      BatchCache& batches = requester_.services.batches;
      BatchCache::Wanted wanted = wanted_by(source, part, share);
      wanted.end = end;
      if (!part.is_cold && part.located.empty() && source.parts.size() > 1 &&
          !batches.has(*source.known, wanted))
        co_await locate_from(source, part);
      async::Notifications located = std::exchange(part.located, {});
      const BatchCache::Found found =
          co_await batches.find(*source.known, wanted, std::move(located));
      if (found.batch && !add(part, found.batch)) break;
      part.next = found.end;
    }
    is_due_ = is_due_ || part.next < end;
    if (part.is_empty() && part.next == end) co_await bridge_hole(source, part);
  }

  // Null if the partition has no record before the consumer's position.
  Async<std::shared_ptr<const BatchCache::Entry>> batch_before(const Source& source,
                                                               const Part& part) {
    const Offset most = part.asked - source.known->info.partitions[part.index()].first_offset;
    std::shared_ptr<const BatchCache::Entry> last;
    try {
      for (Offset back = 0; !last && back < most;) {
        back = std::min(most, 4 * back + 1);
        BatchCache::Wanted wanted{part.index(), part.asked - back, part.asked, part.room, true};
        while (wanted.offset < part.asked) {
          const BatchCache::Found found =
              co_await requester_.services.batches.find(*source.known, wanted);
          if (found.batch) last = found.batch;
          wanted.offset = found.end;
        }
      }
    } catch (const Refusal&) {
      // Those records have been deleted meanwhile, which does not put the consumer out of range.
      co_return nullptr;
    }
    co_return last;
  }

  // No record is left between the consumer and the end. The batch before takes it there, once that
  // is stretched over the hole: a consumer skips the records that it has not asked for.
  Async<> bridge_hole(const Source& source, Part& part) {
    const std::shared_ptr<const BatchCache::Entry> last = co_await batch_before(source, part);
    // The batch may reach past the hole, if records were committed during the search.
    if (last) part.next = std::max(part.next, last->end);
    auto bridge = std::make_shared<BatchCache::Entry>(
        BatchCache::Entry{.bytes = last ? last->bytes : "",
                          .share = async::MemoryBudget::Share{requester_.services.clients.memory}});
    if (!last || !OutgoingBatch::stretch(bridge->bytes, part.next)) {
      // Only a batch with no records is left to do it, which the oldest clients cannot read.
      if (requester_.header.version == Fetch::api.first) co_return;
      bridge->bytes = OutgoingBatch{part.next - 1, 0}.finish(part.next);
    }
    if (!add(part, bridge)) part.next = part.asked;
  }

  // The first batch goes whatever its size, or its consumer would never get past it.
  bool add(Part& part, const std::shared_ptr<const BatchCache::Entry>& batch) {
    const std::size_t size = batch->bytes.size();
    is_full_ = bytes_ + size > most_;
    if (bytes_ > 0 && (is_full_ || size > part.room)) return false;
    part.outcome->batches.pieces.push_back({batch->bytes, batch});
    part.room -= std::min(part.room, size);
    bytes_ += size;
    return true;
  }

  Async<> wait() {
    gateway::Transport& transport = requester_.transport;
    if (awaits_cold_) {
      cold_pause_ = std::min(2 * cold_pause_, longest_cold_pause);
      co_await transport.waiter().sleep_until(
          std::min(deadline_, requester_.loop().now() + cold_pause_));
      co_return;
    }
    std::list<async::WaitList::Ticket> tickets;
    for (const Source& source : sources_) {
      if (source.parts.empty()) continue;
      async::WaitList* const list = source.tail->prepare_wait(source.places());
      if (list == nullptr) co_return;
      tickets.emplace_back(*list, transport.waiter());
    }
    if (deadline_ - requester_.loop().now() > watched_poll) transport.begin_waiting();
    const Instant next_look =
        bytes_ > 0 ? requester_.loop().deadline_after(longest_sleep_with_records) : deadline_;
    co_await transport.waiter().sleep_until(std::min(deadline_, next_look));
    transport.stop_waiting();
  }

  static void finish(Source& source) {
    for (Part& part : source.parts) {
      if (!part.is_sound()) continue;
      Fetch::Outcome& outcome = *part.outcome;
      outcome.first_offset =
          static_cast<std::int64_t>(source.known->info.partitions[part.index()].first_offset);
      outcome.end_offset = outcome.stable_offset =
          static_cast<std::int64_t>(std::max(part.next, source.tail->end(part.index())));
    }
  }

  Requester& requester_;
  const Instant deadline_;
  const std::size_t least_;
  std::size_t most_;
  Fetch::Response response_;
  std::vector<Source> sources_;
  std::size_t bytes_ = 0;
  /// There is no point in waiting for more.
  bool is_due_ = false;
  bool is_full_ = false;
  bool is_held_back_ = false;
  bool awaits_cold_ = false;
  Duration cold_pause_ = 1ms;
};

Fetch::Response too_old(const Fetch& request) {
  Fetch::Response response;
  for (const auto& [name, partitions] : request.topics) {
    auto& outcomes = response.topics.emplace_back(OfTopic<Fetch::Outcome>{name}).partitions;
    for (const Fetch::Partition& wanted : partitions)
      outcomes.push_back({.index = wanted.index, .error = Code::unsupported_version});
  }
  return response;
}

}  // namespace

Async<Fetch::Response> answer(Requester& requester, const Fetch& request) {
  if (requester.header.version < Fetch::api.first) co_return too_old(request);
  if (request.session != 0) co_return Fetch::Response{.error = Code::fetch_session_id_not_found};
  Fetching fetching{requester, request};
  co_return co_await fetching.run();
}

}  // namespace runnel::kafka
