#pragma once

#include <runnel/units.h>

#include "format/wire.h"

namespace runnel::broker {

/// The sizes at which the broker changes course. The simulation scales them down to reach them.
struct Thresholds {
  /// The ballast is twice the size at which the catalog's log is folded into the database.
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
  std::size_t runs_per_chore = 512;
  std::size_t files_per_removal = 256;
  std::size_t topics_per_page = 1000;
  /// A group with more topics than this rebalances only those whose members have changed.
  std::size_t topics_balanced_together = 256;

  /// How often a topic that has changed is looked at for merging and compaction.
  std::chrono::nanoseconds rewrite_interval = std::chrono::seconds{30};
  std::chrono::nanoseconds longest_uncompacted = std::chrono::days{1};
  std::chrono::nanoseconds file_hold = wire::file_hold;
  std::size_t least_flushes_to_merge = 32;
  /// A batch that is this large on average is left alone.
  std::uint64_t merged_batch_bytes = 8_KiB;
  std::uint64_t merged_flush_bytes = 1_MiB;
  // What one new segment is made of.
  std::size_t flushes_per_rewrite = 4096;
  std::uint64_t bytes_per_rewrite = 64_MiB;
  std::size_t key_map_bytes = 128_MiB;
  /// If more flushes than this follow a rewritten stretch, the checkpoints before it are adjusted,
  /// and not those after it.
  std::uint64_t flushes_per_recount = 1 << 16;

  // What one copy to or from a queue's dead letters takes. The last batch may go past the bytes.
  std::uint64_t letters_per_trip = 10'000;
  std::uint64_t bytes_per_trip = 8_MiB;

  // What one search by event time may take. It then gives a place that is early enough.
  std::size_t flushes_per_search = 50'000;
  std::uint64_t bytes_per_search = 16_MiB;

  /// What one request reads of an object, and what one writes.
  std::size_t cold_block_bytes = 4_MiB;
  std::size_t cold_part_bytes = 8_MiB;
  std::size_t cold_blocks_ahead = 8;
  std::size_t uploads_at_once = 4;
  /// How long a request that has failed may still take effect.
  std::chrono::nanoseconds late_request_time = std::chrono::minutes{10};

  /// A snapshot is taken after this many bytes of entries, or after the catalog's size if that is
  /// more.
  std::uint64_t journal_bytes_per_snapshot = 16_MiB;
  std::size_t entries_per_read = 500;
  std::size_t entries_per_trim = 1000;

  /// The most writers that the broker knows, whether they are open or were given up on.
  std::size_t writers = 200'000;
  /// How long a writer that was given up on can still come back and learn what was committed.
  std::chrono::nanoseconds lost_writer_memory = std::chrono::days{7};
  /// How long the wall clock must keep a doubtful time before it is believed.
  std::chrono::nanoseconds clock_probation = std::chrono::hours{1};
};

}  // namespace runnel::broker
