#pragma once

#include <runnel/format/compression.h>
#include <runnel/format/ids.h>

#include <algorithm>
#include <optional>
#include <vector>

namespace runnel {

enum class Durability : std::uint8_t {
  /// A commit is on stable storage when it returns.
  durable,
  /// A commit is in the kernel when it returns, and is synced about a second later.
  buffered,
};

/// Settings to create or alter a topic with. One that is absent keeps its default or its value.
struct TopicSettings {
  /// It can be raised later.
  std::optional<std::uint32_t> partitions{};
  std::optional<Durability> durability{};
  std::optional<std::uint64_t> segment_bytes{};
  /// Older records go once this many bytes of newer ones are stored. 0 is off.
  std::optional<std::uint64_t> retain_bytes{};
  /// Records go this long after their commit. 0 is off.
  std::optional<std::chrono::milliseconds> retain_age{};
  /// Records go once every group that reads the topic has acked them.
  std::optional<bool> retain_until_acked{};
  std::optional<Compression> compression{};
  /// Only the latest record of each key is kept. For durable topics.
  std::optional<bool> compact{};
  /// How long a tombstone stays once compaction has removed the records before it.
  std::optional<std::chrono::milliseconds> tombstone_age{};
  /// Records move to the broker's cold store once they are this old. 0 is off.
  std::optional<std::chrono::milliseconds> cold_after{};
  /// Compaction leaves records alone until they are this old, so a reader that is less far behind
  /// gets every update. Admin::compact_topic() does not wait for it.
  std::optional<std::chrono::milliseconds> compact_after{};
};

struct PartitionInfo {
  std::uint32_t index = 0;
  /// The oldest offset that is still stored.
  Offset first_offset = 0;
  /// The offset that the next record will get.
  Offset end_offset = 0;
};

/// The values of the settings that can be altered.
struct TopicRules {
  std::uint64_t segment_bytes = 1 << 30;
  std::uint64_t retain_bytes = 0;
  std::chrono::milliseconds retain_age{};
  bool retain_until_acked = false;
  Compression compression = Compression::none;
  bool compact = false;
  std::chrono::milliseconds tombstone_age = std::chrono::days{1};
  std::chrono::milliseconds cold_after{};
  std::chrono::milliseconds compact_after = std::chrono::hours{1};
};

struct TopicInfo : TopicRules {
  std::string name;
  Uuid id;
  Durability durability = Durability::durable;
  std::vector<PartitionInfo> partitions;
  /// The size of the batches that can be read.
  std::uint64_t bytes = 0;
  /// The size of all that it has ever had.
  std::uint64_t committed_bytes = 0;
  std::uint32_t open_writers = 0;
  /// The part of `bytes` that is in the cold store.
  std::uint64_t cold_bytes = 0;
  /// The offsets that have no record: compaction has removed it, or a buffered topic has lost it.
  std::uint64_t holes = 0;

  /// How many records are stored, tombstones included.
  [[nodiscard]] std::uint64_t records() const {
    std::uint64_t count = 0;
    for (const PartitionInfo& partition : partitions)
      count += partition.end_offset - partition.first_offset;
    return count - std::min(count, holes);
  }

  [[nodiscard]] Uuid partition_id(std::uint32_t index) const { return id.derive(index); }
};

/// A place in a partition.
struct From {
  enum class Kind : std::uint8_t { start, end, offset, time, event_time };
  Kind kind = Kind::start;
  std::uint64_t value = 0;

  /// The oldest record that is still stored.
  static From start() { return {Kind::start}; }
  /// The next record to be committed.
  static From end() { return {Kind::end}; }
  static From offset(Offset offset) { return {Kind::offset, offset}; }
  /// The first record that was committed at `time` or later.
  static From time(Timestamp time) {
    return {Kind::time, static_cast<std::uint64_t>(time.time_since_epoch().count())};
  }
  /// The first record whose own timestamp is `time` or later.
  static From event_time(Timestamp time) { return {Kind::event_time, From::time(time).value}; }

  /// For the two kinds of time.
  [[nodiscard]] Timestamp as_time() const {
    return Timestamp{std::chrono::nanoseconds{static_cast<std::int64_t>(value)}};
  }
};

}  // namespace runnel
