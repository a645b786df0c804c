#pragma once

#include <runnel/format/segment.h>
#include <runnel/units.h>

namespace runnel {

/// The sizes at which writers and readers change course. The simulation scales them down.
struct IoThresholds {
  /// How many records in a row make a thread a writer's owner, which needs no lock.
  std::size_t writes_before_owning = 256;

  /// A gateway keeps at most so many writers open, and closes one that has been idle for this long.
  std::size_t cached_writers = 1024;
  std::chrono::nanoseconds idle_writer_time = std::chrono::seconds{60};

  /// A larger flush is compressed by a helper thread.
  std::size_t compressed_inline_bytes = 8_KiB;

  /// From this size on, a durable flush or a read takes whole blocks, to pass by the page cache.
  std::size_t large_flush_bytes = 256_KiB;
  /// A client keeps a ring for a topic while it writes this much, in large flushes, in each period.
  std::uint64_t ring_worthy_bytes = 4_MiB;
  std::chrono::nanoseconds ring_period = std::chrono::seconds{2};
  std::size_t ring_bytes = 64_MiB;
  std::size_t rings_per_client = 4;
  std::uint64_t most_allocated_ahead = 64_MiB;

  /// After so many syncs, zeros are written ahead of flushes up to this size.
  std::size_t syncs_before_zeros = 16;
  std::size_t small_flush_bytes = 8_KiB;
  std::uint64_t most_zeros_ahead = 64_KiB;

  [[nodiscard]] bool may_be_direct(FilePosition position, std::size_t bytes) const {
    return bytes >= large_flush_bytes && (raw(position) | bytes) % format::block_bytes == 0;
  }
};

}  // namespace runnel
