#pragma once

#include <deque>
#include <set>

#include "stream/event_loop.h"

namespace runnel::gateway {

struct Lease {
  Offset item = 0;
  std::uint64_t secret = 0;
};

struct TakenItem {
  Lease lease;
  std::uint32_t tries = 0;
  std::shared_ptr<const std::string> value;
};

struct QueueCounts {
  std::uint64_t ready = 0;
  std::uint64_t leased = 0;
  /// Every item before it is done.
  Offset floor = 0;
  std::uint32_t max_tries = 0;
};

/// A work queue's floor, and a window of items above it with their leases and acks. No I/O.
class QueueState {
 public:
  /// An item's state, exactly as stored.
  struct Entry {
    Offset item = 0;
    /// 0 if it is not leased.
    std::uint64_t secret = 0;
    std::int64_t expires_ns = 0;
    std::uint32_t tries = 0;
    std::uint32_t done = 0;
  };
  static_assert(sizeof(Entry) == 32 && std::has_unique_object_representations_v<Entry>);

  enum class Verdict : std::uint8_t { ack, release, reject };
  static constexpr std::size_t max_window_items = 10'000;
  static constexpr std::chrono::milliseconds longest_lease = std::chrono::hours{12};

  /// `entries` must be in the order stored. The items' values follow through load().
  void restore(Offset floor, const std::vector<Entry>& entries, Instant now, Timestamp wall_time);

  [[nodiscard]] Offset floor() const { return floor_; }
  [[nodiscard]] Offset next_to_load() const { return loaded_; }
  /// How many more items it would take now, to be able to hand out `wanted`.
  [[nodiscard]] std::size_t appetite(std::size_t wanted) const;
  void load(std::string_view value);

  /// Leases the oldest ready items. With no `expires` it is a mere hold, which is neither stored
  /// nor counted as a try.
  std::vector<TakenItem> take(std::size_t count, std::optional<Instant> expires);
  [[nodiscard]] bool is_current(const Lease& lease) const;
  // These need a lease that is current.
  void settle(const Lease& lease, Verdict verdict);
  void extend(const Lease& lease, Instant expires);
  /// Releases the leases that have run out.
  void expire(Instant now);

  /// `end` is the topic's.
  [[nodiscard]] QueueCounts counts(Offset end) const;

  [[nodiscard]] bool has_changes() const { return !changed_.empty() || !dead.empty(); }
  /// The entries that changed since the last call, or all of them.
  std::vector<Entry> take_changes(bool all, Instant now, Timestamp wall_time);

  std::uint32_t max_tries = 5;
  /// Items that count as done, and must reach the dead-letter topic along with that change.
  std::vector<TakenItem> dead;

 private:
  struct Item {
    std::shared_ptr<const std::string> value;
    std::uint64_t secret = 0;
    std::optional<Instant> expires;
    std::uint32_t tries = 0;
    bool done = false;
  };

  Item& at(Offset offset) { return window_.at(offset - floor_); }
  void raise_floor();

  Offset floor_ = 0;
  Offset loaded_ = 0;
  std::deque<Item> window_;
  std::set<Offset> ready_;
  std::set<std::pair<Instant, Offset>> expiries_;
  std::set<Offset> changed_;
  std::size_t leased_ = 0;
  std::size_t done_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace runnel::gateway
