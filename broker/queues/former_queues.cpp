// docs/format.md describes what is read here.
#include "broker/queues/former_queues.h"

#include "broker/catalog/tag_table.h"
#include "broker/log/stored_batches.h"
#include "stream/protocol/bookmarks.h"
#include "stream/protocol/queue_messages.h"

namespace runnel::broker {
namespace {

using std::chrono::milliseconds;

constexpr std::string_view state_prefix = "queue-state/";

// These three are exactly as stored.
struct RecordStart {
  Uuid items;
  Offset floor = 0;
  std::uint32_t max_tries = 0;
  std::uint32_t is_snapshot = 0;
};
struct Entry {
  Offset item = 0;
  std::uint64_t secret = 0;
  std::int64_t until_ns = 0;
  std::uint32_t tries = 0;
  std::uint32_t done = 0;
};
struct DelayedItems {
  std::uint32_t place = 0;
  std::uint32_t count = 0;
  std::int64_t until_ns = 0;
  std::int64_t length_ns = 0;
};
static_assert(sizeof(RecordStart) == 32 && sizeof(Entry) == 32 && sizeof(DelayedItems) == 24);

/// What the records of one queue's state add up to.
struct FormerState {
  void add(std::string_view record, const Uuid& items, Timestamp now);

  Offset floor = 0;
  QueueRules rules{};
  /// From the last snapshot on. Each has the time that its lease or its delay has left.
  std::vector<std::pair<Entry, Duration>> entries{};
  bool has_snapshot = false;
  /// Whether the topic has more than this queue's state, or cannot be read whole.
  bool is_worth_keeping = false;
};

void FormerState::add(std::string_view record, const Uuid& items, Timestamp now) {
  if (record.size() < sizeof(RecordStart) || record.size() % sizeof(Entry) != 0) {
    is_worth_keeping = true;
    return;
  }
  const auto start = format::load<RecordStart>(record.data());
  // It is that of an earlier queue of the same name.
  if (start.items != items) return;
  floor = std::max(floor, start.floor);
  rules = {.max_tries = start.max_tries};
  if (start.is_snapshot != 0) entries.clear();
  has_snapshot = has_snapshot || start.is_snapshot != 0;
  for (record.remove_prefix(sizeof start); !record.empty(); record.remove_prefix(sizeof(Entry))) {
    const auto entry = format::load<Entry>(record.data());
    if (entry.item == UINT64_MAX) {
      rules.backoff = milliseconds{entry.secret};
      rules.max_backoff = milliseconds{entry.until_ns};
    } else if (has_snapshot) {
      entries.emplace_back(entry, Duration{entry.until_ns} - now.time_since_epoch());
    }
  }
}

// What is damaged is passed over. The items that it acked then come again, and none is lost.
FormerState read_state(Context& context, const Topic& topic, const Topic& items) {
  FormerState state;
  StoredBatches batches{context.local_files(), topic};
  const auto add = [&](const FoundRecord& found) {
    // The clock may have been ahead when this was stored, and its leases must not last longer for
    // that.
    if (found.offset >= topic.first_offset(0)) {
      const format::StoredRecord record = format::decode_record(found.bytes.data());
      state.add(record.value, items.id,
                std::max(context.loop.wall_time(), record.timestamp.value_or(found.batch_time)));
    }
    return true;
  };
  const auto unless_damaged = [&](const Task& read) {
    const Result<> result = attempt(read);
    if (result) return;
    if (result.error().code() != ErrorCode::damaged) throw Error{result.error()};
    log(LogLevel::error, "items of {} that were done may come again: {}", quote(items.name),
        result.error().what());
    state.is_worth_keeping = true;
  };
  const auto read_flush = [&](const StoredFlush& flush) {
    unless_damaged([&] { batches.scan(flush, flush.extents[0], add); });
    return true;
  };
  unless_damaged([&] {
    context.with_history(topic.key,
                         [&] { context.flush_table.scan(topic, topic.floor.flush, read_flush); });
  });
  return state;
}

void restore_entry(QueueState& queue, const Entry& entry, Duration left, Offset end) {
  const Offset first = std::min(entry.item, end);
  if (entry.done > 0) return queue.finish(first, std::min(first + entry.done, end));
  if (first == end) return;
  ItemRun run{first, first + 1, Stage::ready, entry.tries, entry.secret};
  if (entry.secret != 0 || entry.until_ns != 0) {
    const Duration longest = entry.secret != 0 ? queue::limits::lease : queue::limits::delay;
    run.stage = entry.secret != 0 ? Stage::leased : Stage::delayed;
    // A lease that ran out long ago keeps its time, from which the item's back-off counts.
    run.due = queue.now() + std::clamp<Duration>(left, -queue::limits::delay, longest);
  }
  queue.overwrite(run);
}

void restore_delays(Context& context, QueueState& queue) {
  const Duration now = context.loop.wall_time().time_since_epoch();
  const std::string prefix = "queue/delay/";
  for (const Tag& tag : TagTable{context.catalog}.find_all(
           queue.topic(), prefix, fmt::format("{}{:016x}", prefix, now.count()))) {
    if (tag.value.size() != sizeof(DelayedItems)) continue;
    const auto items = format::load<DelayedItems>(tag.value.data());
    queue.delay(tag.offset + items.place, tag.offset + items.place + items.count,
                std::min(Duration{items.until_ns} - now, Duration{items.length_ns}));
  }
}

// A redrive stored its place with the new items, and deleted their letters afterwards.
void finish_redrive(Context& context, const Topic& items, const Topic& dead, const AskSelf& ask) {
  const TopicInfo info = from_wire(describe(dead)).info;
  wire::CleanTopicT clean{.topic = raw(dead.key)};
  for (std::uint32_t partition = 0; partition < dead.partitions(); ++partition) {
    const std::optional<Tag> place = TagTable{context.catalog}.find(
        items.key,
        fmt::format("{}redrive/{}", bookmark_prefix, info.partition_id(partition).to_string()));
    clean.starts.push_back(
        std::min(place ? whole_number(place->value).value_or(0) : 0, dead.head.ends[partition]));
  }
  ask(wire::wrap(std::move(clean)));
}

}  // namespace

void migrate_former_queues(Context& context, Topics& topics, GroupPositions& positions,
                           QueueSet& queues, const AskSelf& ask) {
  std::vector<std::string> names;
  topics.for_each_match(std::string{state_prefix} + '*', "", [&](const Topic& topic) {
    if (topic.name.starts_with(state_prefix)) names.push_back(topic.name);
    return true;
  });
  for (const std::string& name : names) {
    const std::string items_name = std::string{queue_prefix}.append(name, state_prefix.size());
    if (!topics.exists(items_name)) continue;
    const Topic& items = topics.named(items_name);
    if (queues.find(items.key) != nullptr || items.partitions() != 1 || items.buffered) continue;
    const Topic& old = topics.named(name);
    FormerState state = read_state(context, old, items);
    if (const auto* const stored = positions.find(items.name, items.key))
      state.floor = std::max(state.floor, stored->at(0).position);
    if (const std::string dead = dead_letters_name(items); topics.exists(dead))
      finish_redrive(context, items, topics.named(dead), ask);
    // The rest is one transaction.
    queues.add_for(items, [&](QueueState& queue) {
      const Offset end = items.head.ends[0];
      queue.alter(state.rules);
      for (const auto& [entry, left] : state.entries) restore_entry(queue, entry, left, end);
      queue.finish(0, std::min(state.floor, end));
      restore_delays(context, queue);
    });
    if (!state.is_worth_keeping) ask(wire::wrap(wire::DeleteTopicT{.topic = raw(old.key)}));
    context.catalog.end_transaction();
  }
}

}  // namespace runnel::broker
