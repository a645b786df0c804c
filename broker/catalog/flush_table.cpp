#include "broker/catalog/flush_table.h"

#include <algorithm>
#include <limits>

namespace runnel::broker {
namespace {

constexpr FlushIndex last_index = std::numeric_limits<std::int64_t>::max();

struct StoredExtent {
  format::Extent extent;
  Offset first_offset = 0;
};
static_assert(sizeof(StoredExtent) == 32 && std::has_unique_object_representations_v<StoredExtent>);

/// A flush's extents as its row has them. One summary stands for all, and none for unknown ones.
struct ExtentColumns {
  std::vector<StoredExtent> extents;
  std::vector<format::Summary> summaries;

  static ExtentColumns of(const StoredFlush& flush) {
    ExtentColumns columns;
    for (const PlacedExtent& placed : flush.extents) {
      columns.extents.push_back({placed.extent, placed.first_offset});
      columns.summaries.push_back(placed.summary);
    }
    if (std::ranges::count(columns.summaries, columns.summaries[0]) == std::ssize(flush.extents))
      columns.summaries.resize(1);
    return columns;
  }

  void put_into(StoredFlush& flush) const {
    flush.extents.clear();
    for (const auto& [extent, first_offset] : extents) {
      const std::size_t index = std::min(flush.extents.size(), summaries.size() - 1);
      flush.extents.push_back(
          {extent, first_offset, summaries.empty() ? format::Summary{} : summaries[index]});
    }
  }
};

/// By how much `measure` is less in all of the copy's flushes than in the old ones, modulo 2^64.
std::uint64_t decrease(const Stretch& old, const FlushTable::Copy& copy,
                       std::uint64_t (StoredFlush::*measure)() const) {
  std::uint64_t total = 0;
  for (const StoredFlush& flush : old.flushes) total += (flush.*measure)();
  for (const StoredFlush& flush : copy.flushes) total -= (flush.*measure)();
  return total;
}

}  // namespace

void FlushTable::add(TopicKey topic, const StoredFlush& flush) const {
  const ExtentColumns columns = ExtentColumns::of(flush);
  catalog_.write(Sync::none, "INSERT INTO flushes VALUES (?, ?, ?, ?, ?, ?, ?)", topic, flush.index,
                 flush.segment, flush.time, columns.extents, columns.summaries, flush.span.count());
}

void FlushTable::scan(const Topic& topic, FlushIndex first,
                      const std::function<bool(const StoredFlush&)>& visit) const {
  // Columns that version 1 lacks read as empty.
  Query rows = catalog_.query("SELECT * FROM flushes WHERE topic = ? AND flush >= ? ORDER BY flush",
                              topic.key, first);
  const auto misplaced = [&](const PlacedExtent& placed) {
    return placed.extent.partition >= topic.partitions();
  };
  StoredFlush flush;
  ExtentColumns columns;
  while (rows.step()) {
    TopicKey key{};
    std::int64_t span = 0;
    rows.read(key, flush.index, flush.segment, flush.time, columns.extents, columns.summaries,
              span);
    flush.span = std::chrono::nanoseconds{span};
    columns.put_into(flush);
    if (flush.extents.empty() || std::ranges::any_of(flush.extents, misplaced)) {
      catalog_.fail_as_damaged("it holds a malformed flush");
    }
    if (!visit(flush)) return;
  }
}

void FlushTable::drop(TopicKey topic, const StoredFlush& flush) const {
  catalog_.write("DELETE FROM flushes WHERE topic = ? AND flush = ?", topic, flush.index);
  catalog_.write(
      "UPDATE checkpoints SET bytes = bytes - ?, holes = holes + ? WHERE topic = ? AND flush > ?",
      flush.bytes(), flush.records(), topic, flush.index);
}

void FlushTable::cap_times(TopicKey topic, FlushIndex first, FlushIndex last,
                           Timestamp time) const {
  catalog_.write(
      Sync::none,
      "UPDATE flushes SET time = ?4 WHERE topic = ?1 AND flush BETWEEN ?2 AND ?3 AND time > ?4",
      topic, first, last, time);
  catalog_.write(
      Sync::none,
      "UPDATE checkpoints SET time = ?4 WHERE topic = ?1 AND flush BETWEEN ?2 AND ?3 AND time > ?4",
      topic, first, last, time);
}

FlushTable::Pruned FlushTable::prune(TopicKey topic, FlushIndex floor, std::size_t most) const {
  FlushIndex bound = std::min(floor, last_index);
  Pruned pruned;
  std::size_t count = 0;
  StoredFlush flush;
  ExtentColumns columns;
  for (Query rows = catalog_.query("SELECT flush, segment, extents FROM flushes WHERE topic = ? "
                                   "AND flush < ? ORDER BY flush",
                                   topic, bound);
       !pruned.more && rows.step();) {
    rows.read(flush.index, flush.segment, columns.extents);
    columns.put_into(flush);
    pruned.more = ++count > most;
    if (pruned.more) bound = flush.index;
    if (pruned.more || flush.extents.empty()) continue;
    pruned.deleted_up_to[flush.segment] = flush.end();
    pruned.bytes[flush.segment] += flush.bytes();
  }
  catalog_.write(Sync::none, "DELETE FROM flushes WHERE topic = ? AND flush < ?", topic, bound);
  catalog_.write(Sync::none, "DELETE FROM checkpoints WHERE topic = ? AND flush < ?", topic, bound);
  std::erase_if(pruned.deleted_up_to, [this](const auto& entry) {
    return catalog_
        .column<SegmentId>(
            "UPDATE segments SET deleted_up_to = ? WHERE id = ? AND state != 'deleting' "
            "RETURNING id",
            entry.second, entry.first)
        .empty();
  });
  return pruned;
}

std::uint64_t FlushTable::bytes_in(const Topic& topic, SegmentId segment, FlushIndex first,
                                   FlushIndex end) const {
  std::uint64_t bytes = 0;
  scan(topic, first, [&](const StoredFlush& flush) {
    if (flush.index < end && flush.segment == segment) bytes += flush.bytes();
    return flush.index + 1 < end;
  });
  return bytes;
}

void FlushTable::replace(Topic& topic, const Stretch& old, const Copy& copy,
                         std::uint64_t flushes_per_recount) const {
  LogPoint after = point_at(topic, old.end);
  after.flush = old.end;
  catalog_.write("DELETE FROM flushes WHERE topic = ? AND flush >= ? AND flush < ?", topic.key,
                 old.first, old.end);
  catalog_.write("DELETE FROM checkpoints WHERE topic = ? AND flush > ? AND flush < ?", topic.key,
                 old.first, old.end);
  for (const StoredFlush& flush : copy.flushes) add(topic.key, flush);
  add_checkpoint(topic.key, after);

  // Only the differences between totals matter. So the checkpoints after the stretch can be
  // lowered, or those before it raised, and the second is chosen when many come after it.
  const std::uint64_t saved = decrease(old, copy, &StoredFlush::bytes);
  const std::uint64_t removed = decrease(old, copy, &StoredFlush::records);
  if (topic.head.flush - old.end <= flushes_per_recount) {
    catalog_.write(
        "UPDATE checkpoints SET bytes = bytes - ?, holes = holes + ? WHERE topic = ? AND flush >= "
        "?",
        saved, removed, topic.key, old.end);
    topic.head.bytes -= saved;
    topic.head.holes += removed;
    topic.saved_bytes += saved;
  } else {
    catalog_.write(
        "UPDATE checkpoints SET bytes = bytes + ?, holes = holes - ? WHERE topic = ? AND flush <= "
        "?",
        saved, removed, topic.key, old.first);
    topic.floor.bytes += saved;
    topic.floor.holes -= removed;
  }
}

void FlushTable::add_checkpoint(TopicKey topic, const LogPoint& point) const {
  catalog_.write(Sync::none, "REPLACE INTO checkpoints VALUES (?, ?, ?, ?, ?, ?, ?)", topic,
                 point.flush, point.bytes, point.time, point.ends, point.latest_event, point.holes);
}

LogPoint FlushTable::checkpoint_before(const Topic& topic, FlushIndex index) const {
  Query rows = catalog_.query(
      "SELECT * FROM checkpoints WHERE topic = ? AND flush BETWEEN ? AND ? "
      "ORDER BY flush DESC LIMIT 1",
      topic.key, topic.floor.flush, index);
  LogPoint point = topic.floor;
  if (TopicKey key{}; rows.step())
    rows.read(key, point.flush, point.bytes, point.time, point.ends, point.latest_event,
              point.holes);
  if (point.ends.empty() || point.ends.size() > topic.partitions()) {
    catalog_.fail_as_damaged("it holds a malformed list of offsets");
  }
  // The partitions that were added since were empty.
  point.ends.resize(topic.partitions());
  return point;
}

LogPoint FlushTable::checkpoint_after(const Topic& topic, FlushIndex index) const {
  const auto found = catalog_.column<FlushIndex>(
      "SELECT flush FROM checkpoints WHERE topic = ? AND flush > ? ORDER BY flush LIMIT 1",
      topic.key, index);
  return found.empty() ? topic.head : checkpoint_before(topic, found[0]);
}

LogPoint FlushTable::point_at(const Topic& topic, FlushIndex index) const {
  LogPoint point = checkpoint_before(topic, index);
  scan(topic, point.flush, [&](const StoredFlush& flush) {
    if (flush.index < index) point.pass(flush);
    return flush.index + 1 < index;
  });
  return point;
}

LogPoint FlushTable::head_of(const Topic& topic) const { return point_at(topic, last_index); }

void FlushTable::count_holes(Topic& topic) const {
  std::uint64_t records = topic.floor.offsets() - topic.floor.holes;
  FlushIndex next = topic.floor.flush;
  for (const FlushIndex index : catalog_.column<FlushIndex>(
           "SELECT flush FROM checkpoints WHERE topic = ? AND flush >= ? ORDER BY flush", topic.key,
           next)) {
    scan(topic, std::exchange(next, index), [&](const StoredFlush& flush) {
      if (flush.index < index) records += flush.records();
      return flush.index < index;
    });
    LogPoint point = checkpoint_before(topic, index);
    point.holes = point.offsets() - records;
    add_checkpoint(topic.key, point);
  }
  topic.head = head_of(topic);
  topic.holes_are_counted = true;
}

}  // namespace runnel::broker
