#pragma once

#include "broker/common/model.h"
#include "format/wire.h"
#include "stream/io/event_loop.h"

namespace runnel::broker {

/// One request of a client's.
struct Asker {
  ClientId client{};
  std::uint64_t request = 0;
  auto operator<=>(const Asker&) const = default;
};

/// The broker works in rounds: it handles all that has arrived, commits, and only then sends.
class Rounds {
 public:
  virtual ~Rounds() = default;

  /// Sends `message` once all is durable that it might show.
  virtual void push(ClientId client, wire::Message message) = 0;
  /// The same for the answer to a request whose handler has left it open.
  virtual void answer(const Asker& asker, wire::Message message) = 0;
  /// Sends a reader's notifications once the topic's `head_point` is reached.
  virtual void announce(ClientId client, const Topic& topic, wire::NotificationsT batches) = 0;
  /// Makes `done` part of a round when the disk calls it, or drops it if the store was reopened.
  virtual DiskDone in_round(DiskDone done) = 0;
  [[nodiscard]] virtual bool is_connected(ClientId client) const = 0;
  /// Closes their connections before anything of this round is sent.
  virtual void disconnect(ChoiceOfCallers chosen) = 0;
};

}  // namespace runnel::broker
