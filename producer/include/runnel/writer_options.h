#pragma once

#include <runnel/partitioner.h>
#include <runnel/topic.h>
#include <runnel/units.h>

#include <functional>

namespace runnel {

struct WriterOptions {
  /// For create_topic(). An existing topic must have these, if they are named.
  std::optional<std::uint32_t> partitions{};
  std::optional<Durability> durability{};

  /// A notification goes out after this many bytes or this long, whichever comes first.
  std::uint64_t flush_bytes = 1_MiB;
  std::chrono::milliseconds flush_interval = 10ms;
  /// This writer's segment size, and that of a topic that it creates. Absent takes the topic's.
  std::optional<std::uint64_t> segment_bytes{};
  /// The most that is held uncommitted. One record may be larger, if it is alone.
  std::uint64_t buffer_bytes = 32_MiB;

  /// For records that have a key and name no partition.
  Partitioner partitioner = murmur2_partition;

  /// Gets the count of records committed so far each time it grows. It runs on the I/O thread, so
  /// it must be quick, must not throw, and must not call Runnel.
  std::function<void(std::uint64_t records)> on_commit{};

  /// Makes this the topic's only writer. Opening it fails with `conflict` if the topic has another,
  /// and so does opening any other while this one is open.
  bool exclusive = false;
  /// The same, but the other writers are fenced: they commit nothing more, and fail with `fenced`.
  bool take_over = false;

  [[nodiscard]] bool excludes_others() const { return exclusive || take_over; }
};

/// Where a record was committed.
struct RecordPosition {
  std::uint32_t partition = 0;
  Offset offset = 0;
  bool operator==(const RecordPosition&) const = default;
};

}  // namespace runnel
