#include "tests/sim/async_actor.h"

#include "stream/base/rare_path.h"

namespace runnel::sim {

AsyncActor::AsyncActor(World& home, const std::vector<History*>& topics) : Actor{home} {
  thresholds.cached_writers = 1 + below(2);
  thresholds.idle_writer_time = up_to(2s);
  // The largest batch must still fit.
  const std::size_t memory_bytes = one_in(2) ? 32_KiB : async::Clients::usual_memory_bytes;
  clients_ = std::make_unique<async::Clients>(connection, memory_bytes);
  for (History* topic : topics)
    targets_.push_back({topic, topic->add_series_of_writers(), topic->topic});
  for (std::uint64_t count = below(4); count > 0; --count) {
    followers_.push_back({&targets_[below(targets_.size())]});
    tasks_.spawn(follow(followers_.back()));
  }
}

bool AsyncActor::idle() const {
  const auto has_caught_up = [](const Follower& follower) {
    return std::ranges::all_of(follower.target->history->seen(), [&](const auto& entry) {
      const auto place = follower.places.find(entry.first.first);
      return place != follower.places.end() && entry.first.second < place->second;
    });
  };
  return unwritten_ == 0 && writes_ == 0 && std::ranges::all_of(followers_, has_caught_up);
}

bool AsyncActor::act() {
  Target& target = targets_[below(targets_.size())];
  if (const ValuesByPlace& seen = target.history->seen(); !seen.empty() && one_in(8)) {
    const Place place = std::next(seen.begin(), static_cast<long>(below(seen.size())))->first;
    for (std::uint64_t count = 1 + below(2); count > 0; --count)
      tasks_.spawn(attempt(read_at(target, place)));
  }
  if (unwritten_ > 0) tasks_.spawn(produce(target));
  return unwritten_ > 0;
}

Async<> AsyncActor::attempt(Async<> call) {
  try {
    co_await std::move(call);
  } catch (const Error& error) {
    note(error);
  }
}

Async<> AsyncActor::produce(Target& target) {
  History& history = *target.history;
  const std::uint64_t first = history.written(target.source);
  std::vector<std::unique_ptr<Draft>> drafts;
  std::vector<Record> records;
  const bool by_name = one_in(2);
  for (std::uint64_t count = 1 + below(4); count > 0 && unwritten_ > 0; --count, --unwritten_) {
    drafts.push_back(history.draft(target.source, first + drafts.size()));
    history.wrote(target.source);
    Record& record = records.emplace_back(drafts.back()->record);
    // The topic's writer may be older than this partition.
    if (by_name && !record.partition && one_in(4)) record.partition = target.known.partitions() - 1;
  }
  ++writes_;
  try {
    const KnownTopic known = target.known;
    Async<std::vector<RecordPosition>> call =
        by_name ? clients_->producer.produce(known.info.name, records)
                : clients_->producer.produce(known, records);
    const std::vector<RecordPosition> positions = co_await std::move(call);
    expect(positions.size() == records.size(), "a record gets no position");
    for (std::uint64_t number = first; const RecordPosition& position : positions) {
      history.saw(position, history.value_of(target.source, number));
      if (alive()) history.told(target.source, number, Fate::committed);
      ++number;
    }
  } catch (const Error& error) {
    // What has failed may yet be stored, and would then lie behind this source's later records.
    note(error);
    exit();
  }
  --writes_;
}

Async<> AsyncActor::read_at(Target& target, Place place) {
  const KnownTopic topic = co_await clients_->admin.describe_topic(target.known.info.name);
  target.known = topic;
  const Offset end = topic.info.partitions.at(place.first).end_offset;
  expect(place.second < end, "an offset that was read cannot be found");
  co_await read(*target.history, topic, place, end);
  rare_path<"simulation: a gateway reads at an offset">();
}

Async<> AsyncActor::follow(Follower& follower) {
  while (true) {
    co_await sleep_for(up_to(300ms));
    co_await attempt(follow_until_failure(follower));
  }
}

// It waits with no deadline, so a wake-up that is lost leaves it stuck.
Async<> AsyncActor::follow_until_failure(Follower& follower) {
  History& history = *follower.target->history;
  KnownTopic topic = co_await clients_->admin.describe_topic(history.topic.info.name);
  const std::shared_ptr<async::TopicTail> tail = clients_->tails->follow(topic);
  async::Waiter waiter;
  while (true) {
    if (tail->partitions() > topic.partitions())
      topic = co_await clients_->admin.describe_topic(history.topic.info.name);
    for (std::uint32_t index = 0;
         index < std::min<std::size_t>(topic.partitions(), tail->partitions()); ++index)
      follower.places.try_emplace(index, 0);
    if (tail->partitions() > follower.places.size()) continue;
    co_await tail->wait(follower.places, waiter, Instant::max());
    for (auto& [index, offset] : follower.places) {
      const Place place{index, offset};
      if (offset < tail->end(index))
        offset = co_await read(history, topic, place, tail->end(index));
    }
  }
}

Async<Offset> AsyncActor::read(History& history, const KnownTopic& topic, Place place, Offset end) {
  const std::uint32_t partition = place.first;
  // There are few sizes, so that reads which overlap are often the same, and shared.
  const async::SharedReads::Wanted wanted{.partition = partition,
                                          .first = place.second,
                                          .end = end,
                                          .records = one_of<std::size_t>({1, 100, 100}),
                                          .bytes = 8_KiB};
  const auto fetched = co_await clients_->reads.fetch(topic, wanted);
  Offset next = place.second;
  expect(fetched->end_offset > next, "a read at an offset makes no progress");
  const auto pass = [&](Offset resumed, Offset after) {
    if (resumed != next) history.saw_hole(partition, next, resumed);
    next = after;
  };
  for (const auto& part : fetched->parts) {
    if (const Gap* const gap = std::get_if<Gap>(&part)) {
      history.saw_gap(*gap);
      pass(gap->first_offset, gap->end_offset);
      continue;
    }
    for (Batch batch = std::get<Batch>(part); !batch.empty(); batch.pop_front()) {
      history.saw(batch.view(batch.next, batch.first_offset));
      pass(batch.first_offset, batch.first_offset + 1);
    }
  }
  pass(fetched->end_offset, fetched->end_offset);
  co_return next;
}

}  // namespace runnel::sim
