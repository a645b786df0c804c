#pragma once

#include <runnel/units.h>

namespace runnel::broker {

/// The sizes at which the broker changes course. The simulation scales them down to reach them.
struct Thresholds {
  /// Twice the size at which the catalog's log is folded into the database.
  std::uint64_t ballast_bytes = 8_MiB;
  std::uint64_t reserved_log_bytes = 6_MiB;
  int log_pages_per_fold = 4000;
  int cached_catalog_pages = 2000;

  std::uint64_t flushes_per_checkpoint = 32;
  std::uint64_t offsets_per_reservation = 1 << 22;
  std::size_t running_syncs = 8;

  // What one reader, or one chore, may take of a round, so that commits are not delayed.
  std::size_t flushes_per_scan = 512;
  std::size_t notifications_per_scan = 4096;
  std::size_t flushes_per_chore = 2048;
  std::size_t files_per_removal = 256;
  std::size_t topics_per_page = 1000;
  /// A group with more topics than this rebalances only those whose members have changed.
  std::size_t topics_balanced_together = 256;

  /// Open, or given up on.
  std::size_t writers = 200'000;
  /// How long a writer that was given up on can still come back and learn what was committed.
  std::chrono::nanoseconds lost_writer_memory = std::chrono::days{7};
  /// How long the wall clock must keep a doubtful time before it is believed.
  std::chrono::nanoseconds clock_probation = std::chrono::hours{1};
};

}  // namespace runnel::broker
