#pragma once

#include <runnel/client_options.h>
#include <runnel/topic.h>

#include <filesystem>
#include <functional>

#include "bench/child.h"

namespace runnel::bench {

struct Workload {
  std::filesystem::path parent_directory = ".";
  std::uint64_t record_bytes = 100;
  /// With any, they are the values, over and over, and `record_bytes` is their mean size.
  std::vector<std::string> lines;
  Compression compression = Compression::none;
  /// Writing stops at this count, or after `duration` if that is set and comes first.
  std::uint64_t records = 0;
  std::chrono::milliseconds duration{};
  /// With more than one, each record has its number as an 8-byte key.
  std::uint32_t partitions = 1;
  Durability durability = Durability::durable;
  Access access = Access::direct;
  /// The clients have the token of a user with just the rights that they need.
  bool as_user = false;
  /// Processes. Each reader reads everything.
  std::uint32_t writers = 1;
  std::uint32_t readers = 1;
  /// In each writer process, sharing one StreamWriter.
  std::uint32_t threads = 1;
  /// Each thread waits for the commit of each record.
  bool commit_each = false;
  /// Records a second, each committed at once. 0 is as fast as possible.
  std::uint64_t rate = 0;
  bool exclusive = false;
  /// Readers spin, and so does a writer that waits for its next record's time.
  bool spin = false;
  /// The readers start once all is written and out of the page cache, and only they are timed.
  bool replay = false;

  [[nodiscard]] std::uint32_t sources() const { return writers * threads; }
};

inline constexpr std::array latency_percentiles{50.0, 90.0, 99.0, 99.9};
using Latencies = std::array<double, latency_percentiles.size()>;

struct Measurement {
  std::uint64_t records = 0;
  /// The size of the segment files.
  std::uint64_t stored_bytes = 0;
  /// From the first write until every reader has checked the last record.
  double seconds = 0;
  /// Microseconds from the intended send time until the first reader has the record, with a rate.
  Latencies latency{};
  /// CPU time and disk reads are summed over the processes of a kind, and memory is the largest.
  Usage broker;
  Usage writers;
  Usage readers;
};

/// Runs a broker, the writers and the readers, each in a process of its own. `on_progress` gets the
/// count of records checked so far, and may throw to stop the run.
Measurement measure(const Workload& workload,
                    const std::function<void(std::uint64_t)>& on_progress);

}  // namespace runnel::bench
