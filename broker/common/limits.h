#pragma once

#include <runnel/units.h>

#include "stream/base/errors.h"

// The limits that are not options. docs/limits.md states them all for users.
namespace runnel::broker::limits {

inline constexpr std::size_t partitions_in_all = 1'000'000;

inline constexpr std::size_t group_positions = 1'000'000;
inline constexpr std::size_t subscribed_partitions = 2'000'000;

inline constexpr std::size_t stored_patterns = 100'000;
inline constexpr std::size_t note_bytes = 4_KiB + 64;
inline constexpr std::size_t bookmarks_per_topic = 20'000;
inline constexpr std::size_t takes_per_user = 100'000;
inline constexpr std::size_t redrives_per_queue = 100;
inline constexpr std::size_t users = 10'000;
inline constexpr std::size_t permissions_per_user = 256;
inline constexpr std::size_t tokens_per_user = 8;
inline constexpr std::size_t handshakes = 10'000;
inline constexpr std::size_t relayed_files = 4096;
inline constexpr std::size_t cold_waits = 10'000;
inline constexpr std::uint64_t least_cold_cache_bytes = 16_MiB;
inline constexpr std::size_t unsent_bytes = 64_MiB;
inline constexpr std::chrono::seconds handshake{5};
inline constexpr std::uint64_t max_segment_bytes = 1024_GiB;

inline void check(std::string_view what, std::size_t wanted, std::size_t limit) {
  if (wanted > limit) {
    throw make_error(ErrorCode::limit_exceeded, "the broker is at its limit of {} {}", limit, what);
  }
}

}  // namespace runnel::broker::limits
