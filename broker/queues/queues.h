#pragma once

#include "broker/queues/courier.h"
#include "broker/queues/takers.h"

namespace runnel::broker {

/// The requests about work queues, and the parts that serve them.
class Queues {
 public:
  Queues(Context& context, Topics& topics, GroupPositions& positions, AskSelf ask);
  /// For the start, once the broker can handle requests of its own.
  void recover();

  wire::QueueStateT open(const wire::OpenQueueT& request);
  wire::QueueStateT describe(const std::string& queue);
  wire::ItemPageT list(const wire::ListItemsT& request);
  /// Returns an empty message if the answer comes later.
  wire::Message settle(const Asker& asker, const wire::SettleItemsT& request);
  /// The answer comes later.
  void redrive(const Asker& asker, wire::RedriveT request);
  Takers& takers() { return takers_; }

  /// Throws unless the commit's tags that delay items can be applied.
  void check_delays(const wire::NotifyT& commit);
  /// Applies them, in the transaction that gives its batches those offsets.
  void apply_delays(const wire::NotifyT& commit, std::span<const Offset> first_offsets);

  void client_gone(ClientId client);

 private:
  const Topic& items_of(const std::string& queue);

  Context& context_;
  Topics& topics_;
  GroupPositions& positions_;
  const AskSelf ask_;
  QueueSet set_;
  Takers takers_{context_, topics_, set_};
  Courier courier_{context_, topics_, set_, ask_};
};

}  // namespace runnel::broker
