#pragma once

#include "async/coroutine.h"
#include "consumer/engine/notified_batch.h"
#include "stream/protocol/connection.h"

namespace runnel::async {

/// The records that a reader wants next from one partition.
struct Stretch {
  std::uint32_t partition = 0;
  Offset first = 0;
  /// The partition is known to go this far, which is past `first`.
  Offset end = 0;
  /// The stretch ends with the batch that reaches either of these.
  std::size_t records = 0;
  std::size_t bytes = 0;
  consumer::EventWindow window{};
  /// Otherwise a cold batch that has yet to be fetched fails with not_fetched.
  bool may_wait_for_cold = true;

  auto operator<=>(const Stretch&) const = default;
};

/// The notifications that cover a stretch, in order. A batch with no record in the stretch's window
/// is given as a hole, so that nobody reads it.
using Notifications = std::vector<wire::Notification>;

/// Asks the broker where each of these stretches of one topic is stored. They share one request,
/// and another only if some have many small batches.
Async<std::vector<Notifications>> find_batches(Connection& connection, std::uint64_t topic,
                                               std::span<const Stretch> stretches);

}  // namespace runnel::async
