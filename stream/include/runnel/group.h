#pragma once

#include <runnel/format/ids.h>
#include <runnel/stats.h>
#include <algorithm>

#include <functional>
#include <vector>

namespace runnel {

struct GroupPartition {
  std::string topic;
  std::uint32_t partition = 0;
  /// The next offset that the group will read. 0 if it has no position.
  Offset position = 0;
  Offset end_offset = 0;
  /// How many records that are still stored lie ahead of the position.
  std::uint64_t lag = 0;
  /// Names the member that holds the partition. Empty if none does.
  std::string member;
  /// How many offsets were deleted before the group had acked them, since its last reset.
  std::uint64_t missed = 0;
  /// How long ago the first record that the group has not acked was committed. 0 with no lag.
  std::chrono::nanoseconds lag_time{};
  /// False until the group has started in the partition, or a Kafka consumer has committed there.
  /// It has no lag until then.
  bool has_position = true;
};

struct GroupMember {
  ClientInfo client;
  /// Since it last moved a position, or else since it joined.
  std::chrono::nanoseconds since_ack{};
};

struct GroupInfo {
  std::string name;
  std::uint32_t members = 0;
  /// In the order of topic names, then of indexes.
  std::vector<GroupPartition> partitions;
  /// The members. Of Kafka's consumers it has the first 1,000.
  std::vector<GroupMember> readers{};
  /// By the broker's clock.
  Timestamp described_at{};

  [[nodiscard]] std::uint64_t lag() const {
    std::uint64_t sum = 0;
    for (const GroupPartition& partition : partitions) sum += partition.lag;
    return sum;
  }
  [[nodiscard]] std::chrono::nanoseconds lag_time() const {
    std::chrono::nanoseconds longest{};
    for (const GroupPartition& partition : partitions)
      longest = std::max(longest, partition.lag_time);
    return longest;
  }
  [[nodiscard]] std::uint64_t missed() const {
    std::uint64_t sum = 0;
    for (const GroupPartition& partition : partitions) sum += partition.missed;
    return sum;
  }
};

/// How far a group member has read: StreamReader::progress() makes it for AtomicWriter::commit().
struct GroupProgress {
  struct Step {
    std::uint64_t topic_key = 0;
    std::uint32_t partition = 0;
    std::uint64_t generation = 0;
    Offset from = 0;
    Offset to = 0;
  };
  std::string group;
  std::vector<Step> steps;
  /// Tells the reader whether the commit was taken.
  std::function<void(bool committed)> settle;
};

}  // namespace runnel
