#pragma once

#include <runnel/queue_types.h>

#include <set>

#include "queue/item_reader.h"
#include "stream/protocol/queue_messages.h"

namespace runnel::queue {

/// "ITEM-SECRET", both in decimal.
std::string format_lease(const wire::QueueLease& lease);
/// Throws invalid_argument.
wire::QueueLease parse_lease(std::string_view text);

struct TakenItem {
  wire::QueueLease lease;
  StoredItem content;
};

struct Taken {
  std::vector<TakenItem> items;
  /// How many were still ready.
  std::uint64_t ready = 0;

  [[nodiscard]] std::vector<wire::QueueLease> leases() const;
};

struct Taking {
  std::size_t count = 1;
  /// With none, the items are held while this client stays connected, and lose no try.
  std::optional<std::chrono::milliseconds> lease{};
  /// Until when it waits for the queue and for a first item.
  Instant deadline{};
  /// Whether a take whose waiter is cancelled still wants the items that are ready.
  bool outlasts_cancelling = false;
};

/// The calls on a broker's queues, for every front end. The broker checks the rights of `caller`.
/// The arguments of a call must outlive it. A queue that is needed and missing is unknown_topic.
class Queues {
 public:
  explicit Queues(async::Clients& clients) : clients_{clients} {}

  /// Makes a missing queue if `caller` may make its topic, and returns the items' ids. It does not
  /// check that `caller` may write to a queue that exists. Calls that overlap share commits.
  Async<std::vector<Offset>> add(async::Admin& caller, std::string_view queue,
                                 std::span<const NewItem> items);
  /// It stops waiting once `waiter` is cancelled, but may then return items all the same. An item
  /// that cannot be read goes to the dead letters if it is damaged, and otherwise fails the call.
  Async<Taken> take(async::Admin& caller, std::string_view queue, Taking options,
                    async::Waiter& waiter);
  static Async<> settle(async::Admin& caller, wire::SettleItemsT request);
  /// Undoes the take of items that no worker has seen. A failure is only logged.
  Async<> give_back(std::string_view queue, std::vector<wire::QueueLease> leases);

  static Async<QueueInfo> create(async::Admin& caller, std::string_view queue,
                                 QueueSettings settings);
  static Async<QueueInfo> describe(async::Admin& caller, std::string_view queue);
  /// The first `most` in that state, or else in any.
  static Async<std::vector<ListedItem>> list_items(async::Admin& caller, std::string_view queue,
                                                   std::optional<ItemState> state,
                                                   std::size_t most);
  /// It stops early once `waiter` is cancelled.
  Async<std::uint64_t> redrive(async::Admin& caller, std::string_view queue, std::uint64_t most,
                               const async::Waiter& waiter);
  /// Its dead letters stay.
  static Async<> remove(async::Admin& caller, std::string_view queue);
  /// Visits the queues whose names come after `name`, until `visit` returns false.
  static Async<> for_each_name(async::Admin& caller, std::string_view name,
                               std::function<Async<bool>(std::string_view)> visit);

 private:
  class IdsInUse;

  Async<std::shared_ptr<const KnownTopic>> open(async::Admin& caller, std::string_view queue);
  Async<std::vector<Offset>> add_new(const KnownTopic& topic, std::span<const NewItem> items);
  Async<wire::TakenItemsT> lease(async::Admin& caller, std::string_view queue,
                                 const Taking& options, async::Waiter& waiter);
  Async<std::vector<TakenItem>> read(std::string_view queue, const wire::TakenItemsT& leased,
                                     std::set<Offset>& unreadable);

  async::Clients& clients_;
  /// The topics of the queues that the broker is known to have opened, by the queue's name.
  std::map<std::string, std::shared_ptr<const KnownTopic>, std::less<>> opened_;
  /// The tags of the dedup ids that calls are adding now, with their topics' keys.
  std::set<std::pair<std::uint64_t, std::string>> ids_in_use_;
  async::WaitList ids_freed_;
  ItemReader reader_{clients_};
};

}  // namespace runnel::queue
