#pragma once

#include <map>
#include <set>
#include <span>

#include "queue/limits.h"
#include "stream/io/event_loop.h"

namespace runnel::queue {

struct Lease {
  Offset item = 0;
  std::uint64_t secret = 0;
};

struct Delivery {
  Lease lease;
  std::uint32_t tries = 0;
};

/// "ITEM-SECRET", both in decimal.
std::string format_lease(const Lease& lease);
/// Throws invalid_argument.
Lease parse_lease(std::string_view text);

struct DeadItem {
  Delivery last;
  std::string reason;
};

struct QueueCounts {
  std::uint64_t ready = 0;
  std::uint64_t leased = 0;
  std::uint64_t delayed = 0;
};

/// One point in time, by both clocks. Leases run on the steady one and are stored in the other.
struct Moment {
  Instant steady;
  Timestamp wall;
};

/// Which of a work queue's items are ready, leased, delayed, dead and done. It keeps only the
/// delayed ones and the open ones, whose turn has come and which are not done, so its size does not
/// depend on how far apart they lie. It has no I/O, clock or randomness.
class QueueState {
 public:
  /// An item's state, exactly as stored.
  struct JournalEntry {
    Offset item = 0;
    /// 0 if it is not leased.
    std::uint64_t secret = 0;
    /// When its lease or its delay ends, or 0.
    std::int64_t expires_ns = 0;
    std::uint32_t tries = 0;
    /// How many items are done, from this one on.
    std::uint32_t done = 0;
  };
  static_assert(sizeof(JournalEntry) == 32 &&
                std::has_unique_object_representations_v<JournalEntry>);

  /// `give_back` is for an item that its taker never got. It undoes the try.
  enum class Verdict : std::uint8_t { ack, release, reject, give_back };
  static constexpr std::size_t max_open_items = 100'000;
  /// Up to so many delayed ones do not count as open.
  static constexpr std::size_t max_delayed_items = 100'000;

  struct Settlement {
    Verdict verdict = Verdict::ack;
    /// For a release, in place of the back-off.
    std::optional<std::chrono::milliseconds> delay{};
    /// For a rejection.
    std::string reason{};
  };

  [[nodiscard]] Offset floor() const { return open_.empty() ? fresh_ : open_.begin()->first; }
  /// Counts every item before `floor` as done.
  void raise_floor(Offset floor);
  [[nodiscard]] const QueueRules& rules() const { return rules_; }
  void alter(const QueueSettings& settings);
  /// Holds back an item that has had no try. It is not stored here: the caller keeps it with the
  /// item.
  void delay_new(Offset item, Instant until);
  /// `end` is the topic's.
  [[nodiscard]] QueueCounts counts(Offset end) const;

  /// Leases the oldest ready item under `secret`, which is not 0. With no `expires` it is a mere
  /// hold, which is neither stored nor counted as a try. Nothing if no item before `end` is ready,
  /// or if one more would be open than may be.
  std::optional<Delivery> take(Offset end, std::uint64_t secret, std::optional<Instant> expires);
  [[nodiscard]] bool is_current(const Lease& lease) const;
  [[nodiscard]] bool is_done(Offset item) const { return item < fresh_ && !open_.contains(item); }
  // These need a lease that is current.
  void settle(const Lease& lease, const Settlement& settlement, Instant now);
  void extend(const Lease& lease, Instant expires);
  /// Turns a hold into a lease, which is a try.
  Delivery start_lease(const Lease& hold, Instant expires);
  /// When the first lease or delay runs out.
  [[nodiscard]] Instant next_expiry() const;
  /// Ends the leases and the delays that have run out.
  void expire(Instant now);

  /// The oldest of the items that wait for their dead letter. They hold the floor until bury().
  [[nodiscard]] std::vector<DeadItem> dead(std::size_t most) const;
  /// For dead items whose letters are stored, along with the entries that call them done.
  void bury(std::span<const Offset> items);

  /// Whether there is more to store than the floor.
  [[nodiscard]] bool has_changes() const {
    return settings_changed_ || !changed_.empty() || !dead_.empty();
  }
  [[nodiscard]] std::size_t changed_items() const { return changed_.size(); }
  /// The entries that changed since the last call, or all, in the order of their items. They call
  /// the dead items in `buried` done.
  std::vector<JournalEntry> take_changes(bool all, std::span<const Offset> buried, Moment now);
  /// Takes in a stored entry. Throws `damaged` for one that no queue can have made.
  void apply(const JournalEntry& entry, Moment now);
  /// The same for the stored settings.
  void apply(const QueueRules& rules) { rules_ = rules; }

 private:
  struct Item {
    std::uint64_t secret = 0;
    std::optional<Instant> expires;
    std::uint32_t tries = 0;
  };

  [[nodiscard]] bool has_room() const;
  [[nodiscard]] Duration backoff_after(std::uint32_t tries) const;
  void start_delay(Offset offset, Instant until);
  void end_delay(Offset offset);
  void open_up_to(Offset end);
  void unlist(Offset offset, const Item& item);
  void finish(Offset first, Offset end);

  /// This item and all after it were never handed out. Those before it are open or done.
  Offset fresh_ = 0;
  std::map<Offset, Item> open_;
  // Each open item is in one of these four, unless it is merely held.
  std::set<Offset> ready_;
  std::set<std::pair<Instant, Offset>> expiries_;
  /// With the reason.
  std::map<Offset, std::string> dead_;
  /// It also has items that are not open yet. `wakings_` has the same, by time.
  std::map<Offset, Instant> delayed_;
  std::set<std::pair<Instant, Offset>> wakings_;
  std::size_t delayed_and_open_ = 0;

  std::set<Offset> changed_;
  QueueRules rules_;
  bool settings_changed_ = false;
};

}  // namespace runnel::queue
