#pragma once

#include <runnel/topic.h>

#include <filesystem>

#include "bench/child.h"

namespace runnel::bench {

struct Workload {
  std::filesystem::path parent_directory = ".";
  std::uint64_t record_bytes = 100;
  std::uint64_t records = 0;
  /// With more than one, each record has its number as an 8-byte key.
  std::uint32_t partitions = 1;
  Durability durability = Durability::durable;
};

struct Measurement {
  /// From the first write until the reader has checked the last record.
  double seconds = 0;
  Usage broker;
  Usage writer;
  Usage reader;
};

/// Runs a broker, a writer and a reader, each in a process of its own. `on_progress` gets the count
/// of records checked so far, and may throw to stop the run.
Measurement measure_throughput(const Workload& workload,
                               const std::function<void(std::uint64_t)>& on_progress);

}  // namespace runnel::bench
