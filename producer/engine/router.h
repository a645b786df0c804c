#pragma once

#include <runnel/format/record.h>
#include <runnel/writer_options.h>

#include <atomic>
#include <queue>

#include "stream/protocol/messages.h"

namespace runnel::producer {

/// Checks a record, and decides its partition.
class Router {
 public:
  /// A route fits in a register. If it were passed in memory, reading it would have to wait for the
  /// stores that copy the previous record.
  struct Route {
    static constexpr std::uint32_t anywhere = UINT32_MAX;
    std::uint32_t encoded_bytes = 0;
    std::uint32_t partition = anywhere;
  };

  Router(const TopicInfo& topic, Partitioner partitioner);

  /// Takes on a topic's new settings. It may run beside route(), but not beside the rest.
  void follow(const TopicInfo& topic);

  [[nodiscard]] std::uint32_t partitions() const { return count_; }

  /// Throws if the record cannot be written. Any thread may call it.
  [[nodiscard]] Route route(const Record& record, std::size_t value_bytes) const {
    const std::size_t metadata = format::metadata_size(record);
    if (value_bytes > max_record_bytes || value_bytes + metadata > max_record_bytes) {
      throw_too_large(std::max(value_bytes, value_bytes + metadata));
    }
    const auto bytes = static_cast<std::uint32_t>(format::encoded_size(record, value_bytes));
    if (!record.key && needs_key_.load(std::memory_order_relaxed)) throw_keyless();
    if (!record.partition && !record.key) return {bytes, Route::anywhere};
    const std::uint32_t count = count_.load(std::memory_order_relaxed);
    const std::uint32_t partition =
        record.partition ? *record.partition : partitioner_(*record.key, count);
    if (partition >= count) check_partition(topic_, partition, count);
    return {bytes, partition};
  }

  /// Records that may go anywhere stay with one partition for a while, so that batches are not
  /// small, and then move to the one that has had the least of them. One thread at a time.
  std::uint32_t pick_partition(Route route) {
    if (route.partition != Route::anywhere) return route.partition;
    if (stay_bytes_ >= longest_stay_bytes) move_on();
    stay_bytes_ += route.encoded_bytes;
    return loads_.top().partition;
  }
  /// Ends the stay with one partition. That costs nothing when a new flush begins.
  void move_on();

 private:
  struct Load {
    std::uint64_t bytes = 0;
    std::uint32_t rank = 0;
    std::uint32_t partition = 0;
    auto operator<=>(const Load&) const = default;
  };
  static constexpr std::size_t longest_stay_bytes = 16_KiB;
  [[noreturn]] static void throw_too_large(std::size_t bytes);
  [[noreturn]] void throw_keyless() const;

  std::string topic_;
  std::atomic<std::uint32_t> count_ = 0;
  std::atomic<bool> needs_key_ = false;
  Partitioner partitioner_;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads_;
  std::size_t stay_bytes_ = 0;
};

}  // namespace runnel::producer
