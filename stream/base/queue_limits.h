#pragma once

#include <runnel/queue_types.h>
#include <runnel/units.h>

#include "stream/base/errors.h"

// What a call on a queue may ask for, from whichever front end. docs/queues.md states it for users.
namespace runnel::queue::limits {

inline constexpr std::size_t items_per_add = 10'000;
inline constexpr std::size_t bytes_per_add = 8_MiB;
inline constexpr std::size_t items_per_take = 1000;
inline constexpr std::size_t bytes_per_take = 8_MiB;
inline constexpr std::size_t leases_per_call = 10'000;
inline constexpr std::size_t items_per_page = 10'000;
inline constexpr std::size_t name_bytes = 240;
inline constexpr std::size_t dedup_id_bytes = 256;
inline constexpr std::chrono::seconds dedup_id_life = std::chrono::hours{1};
inline constexpr std::size_t reason_bytes = 1_KiB;
inline constexpr std::uint32_t tries = 1'000'000;
inline constexpr std::chrono::milliseconds lease = std::chrono::hours{12};
inline constexpr std::chrono::milliseconds delay = std::chrono::days{30};

inline void require(bool holds, std::string_view rule) {
  if (!holds) throw Error{ErrorCode::invalid_argument, std::string{rule}};
}

inline void check_lease(std::chrono::milliseconds time) {
  require(time > 0ms && time <= lease, "a lease lasts from 1 ms to 12 hours");
}

inline void check_take(std::size_t count) {
  require(count >= 1 && count <= items_per_take, "one call takes from 1 to 1,000 items");
}

inline void check_settling(std::size_t leases, std::string_view reason) {
  require(leases <= leases_per_call, "one call has at most 10,000 leases");
  require(reason.size() <= reason_bytes, "a reason has at most 1 KiB");
}

inline void check_delay(std::chrono::milliseconds time) {
  require(time >= 0ms && time <= delay, "a delay or a back-off lasts from 0 to 30 days");
}

inline void check(const QueueSettings& settings) {
  require(settings.max_tries.value_or(1) >= 1 && settings.max_tries.value_or(1) <= tries,
          "the most tries must be from 1 to 1,000,000");
  check_delay(settings.backoff.value_or(0ms));
  check_delay(settings.max_backoff.value_or(0ms));
}

inline void check(std::span<const NewItem> items) {
  std::size_t bytes = 0;
  for (const NewItem& item : items) {
    check_delay(item.delay);
    require(!is_absent(item.record.value) && !item.record.timestamp && !item.record.partition,
            "an item has a value, and no time or partition");
    require(item.dedup_id.size() <= dedup_id_bytes, "an item's dedup id has at most 256 bytes");
    bytes += item.record.value.size() + format::metadata_size(item.record);
  }
  if (items.size() > items_per_add || bytes > bytes_per_add)
    throw Error{ErrorCode::record_too_large, "one call adds at most 10,000 items and 8 MiB"};
}

}  // namespace runnel::queue::limits
