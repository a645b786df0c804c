#pragma once

#include <runnel/format/batch.h>

#include <algorithm>

namespace runnel::format {

/// What the catalog keeps of a batch besides its place. By default nothing is known of its times.
struct Summary {
  /// Of its records' event times.
  Timestamp earliest = Timestamp::min();
  Timestamp latest = Timestamp::max();
  /// The offsets between its first and its last that compaction has removed.
  std::uint64_t holes = 0;
  /// The memory that it takes besides its stored bytes, if it is compressed.
  std::uint64_t unpacked_bytes = 0;

  static Summary of_no_record() { return {Timestamp::max(), Timestamp::min()}; }
  void add(Timestamp time) {
    earliest = std::min(earliest, time);
    latest = std::max(latest, time);
  }
  /// `time` is that of the records which have none of their own.
  void add(std::string_view records, Timestamp time) {
    for (const char* at = records.data(); at != records.data() + records.size();
         at = next_record(at))
      add(decode_record(at).timestamp.value_or(time));
  }
  bool operator==(const Summary&) const = default;
};
static_assert(sizeof(Summary) == 32);

}  // namespace runnel::format
