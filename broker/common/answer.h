#pragma once

#include "broker/common/sync_point.h"
#include "format/wire.h"

namespace runnel::broker {

/// A client gets its messages in the order in which the broker made them, except that a loose one
/// may pass loose ones that still wait for a sync. So a buffered topic's commits and notifications
/// do not wait behind a durable commit or a stored position.
enum class Order : std::uint8_t { strict, loose };

/// The answer to a request, and what it waits for.
struct Answer {
  wire::Message message;
  /// It is sent once the catalog is durable up to here, so that no crash can undo what it says.
  SyncPoint after{};
  Order order = Order::strict;
};

}  // namespace runnel::broker
