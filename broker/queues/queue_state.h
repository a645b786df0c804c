#pragma once

#include "broker/catalog/queue_tables.h"
#include "stream/io/event_loop.h"
#include "stream/protocol/messages.h"

namespace runnel::broker {

/// Which of one queue's items are ready, leased, delayed, dead and done. All of that is in the
/// catalog's rows, so its memory does not depend on the number of items. Its writes wait for no
/// sync: a caller that tells a client of one must ask for that.
class QueueState {
 public:
  QueueState(Catalog& catalog, const EventLoop& loop, StoredQueue stored);

  [[nodiscard]] TopicKey topic() const { return stored_.topic; }
  [[nodiscard]] const QueueRules& rules() const { return stored_.rules; }
  [[nodiscard]] QueueTime now() const { return loop_.now() - start_; }
  [[nodiscard]] std::uint64_t count(Stage stage) const { return stored_.counts[raw(stage)]; }
  [[nodiscard]] Offset fresh() const { return stored_.fresh; }
  /// `end` is the topic's end offset.
  [[nodiscard]] std::uint64_t ready(Offset end) const {
    return count(Stage::ready) + std::max(end, fresh()) - fresh();
  }
  /// The oldest item that is not done.
  [[nodiscard]] Offset floor() const;
  /// Up to `most` runs in that stage, by their times and then by their items, from `after` on.
  [[nodiscard]] std::vector<ItemRun> runs(Stage stage, std::size_t most,
                                          const ItemRun& after = {}) const;
  /// No lease or delay ends sooner.
  [[nodiscard]] std::optional<Instant> next_due() const;

  void alter(const QueueRules& rules);
  /// Holds back those of these items that have had no try.
  void delay(Offset first, Offset end, Duration length);
  /// Hands out ready items, and returns their run. With no `lease` they are only held.
  ItemRun take(const ItemRun& ready, std::uint64_t secret, std::optional<Duration> lease);
  /// Throws conflict or item_done, and changes nothing, unless all the leases are current. For
  /// items that no worker has seen, it skips the leases that are not. `end` is as for ready().
  void settle(const wire::SettleItemsT& request, Offset end);
  /// Forgets up to `most` runs of the items before `first`. Returns whether there are more.
  bool forget_before(Offset first, std::size_t most);
  /// Forgets the items that the topic no longer has, and ends the leases and the delays that have
  /// run out: up to `most` runs of each kind. Returns whether there is more to do.
  bool catch_up(Offset first_stored, std::size_t most);
  /// Makes these items ready, unless they are done.
  void revive(Offset first, Offset end);
  /// Gives these items that run's state, whatever they had.
  void overwrite(const ItemRun& run);
  /// These items are done, whatever state they had.
  void finish(Offset first, Offset end);

 private:
  /// The leases of one request, in order, with those of neighbouring items joined.
  struct Claimed {
    Offset first = 0;
    Offset end = 0;
    std::uint64_t secret = 0;
  };

  [[nodiscard]] bool is_current(const ItemRun& run, std::uint64_t secret) const;
  void check_current(std::span<const Claimed> leases, Offset end) const;
  void apply(ItemRun run, const wire::SettleItemsT& request);
  void end_try(const ItemRun& run, QueueTime time, std::optional<Duration> delay,
               std::string_view how);
  [[nodiscard]] Duration backoff_after(std::uint32_t tries) const;
  /// Gives the items before `end` rows, if they have none.
  void list_up_to(Offset end);
  /// Takes the items from `first` up to `end` out of a stored run, and returns them.
  ItemRun cut(ItemRun run, Offset first, Offset end);
  void put(const ItemRun& run);
  void save();

  QueueTables tables_;
  const EventLoop& loop_;
  StoredQueue stored_;
  /// When the queue's clock showed zero.
  Instant start_;
  /// No lease or delay ends before this time.
  QueueTime next_due_;
  /// No row has an item before this offset.
  Offset forgotten_up_to_ = 0;
  /// Whether items are held by clients of an earlier run of the broker.
  bool has_stale_holds_ = count(Stage::held) > 0;
};

}  // namespace runnel::broker
