#pragma once

#include <runnel/queue_types.h>

#include <set>

#include "async/clients.h"

namespace runnel::queue {

/// Adds items to queues, as records with tags. Calls that overlap share commits.
class Adding {
 public:
  explicit Adding(async::Clients& clients) : clients_{clients} {}

  /// Makes a missing queue if `caller` may make its topic, and returns the items' ids. It does not
  /// check that `caller` may write to a queue that exists.
  Async<std::vector<Offset>> add(async::Admin& caller, std::string_view queue,
                                 std::span<const NewItem> items);

 private:
  class IdsInUse;

  Async<std::shared_ptr<const KnownTopic>> open(async::Admin& caller, std::string_view queue);
  Async<std::vector<Offset>> add_new(const KnownTopic& topic, std::span<const NewItem> items);

  async::Clients& clients_;
  /// The topics of the queues that the broker is known to have opened, by the queue's name.
  std::map<std::string, std::shared_ptr<const KnownTopic>, std::less<>> opened_;
  /// The tags of the dedup ids that calls are adding now, with their topics' keys.
  std::set<std::pair<std::uint64_t, std::string>> ids_in_use_;
  async::WaitList ids_freed_;
};

}  // namespace runnel::queue
