#pragma once

#include "gateway/kafka/call.h"
#include "gateway/net/listener.h"

namespace runnel::kafka {

/// The whole gateway but for its thread and its real sockets, so that the simulation can run it.
/// It is made and used on the connection's loop, and destroyed once that loop has stopped.
class Server {
 public:
  /// Serves at once. `connection` must have reached the broker before.
  Server(Connection& connection, const Settings& settings, Acceptors acceptors,
         std::optional<Tls> tls);

  /// For the connections that come from now on.
  void use(const Tls& tls) { listener_.use(tls); }
  /// Ends long polls and rebalances, and lets the other requests finish.
  Async<> close();

 private:
  Async<> tick();

  Services services_;
  const std::shared_ptr<Connection::Observer> holds_;
  async::Waiter ticker_;
  async::TaskGroup tasks_;
  gateway::Listener listener_;
};

}  // namespace runnel::kafka
