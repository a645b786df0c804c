#pragma once

#include "tests/sim/scheduler.h"

namespace runnel::sim {

/// Connections to the brokers and gateways. Bytes arrive in order, late and in pieces, or never.
class Network {
 public:
  using Accept = std::function<void(std::shared_ptr<Socket>)>;
  explicit Network(Scheduler& scheduler) : scheduler_{scheduler} {}

  void listen(Owner owner, std::uint16_t port, Accept accept);
  void connect(const Owner& owner, std::uint16_t port,
               const std::function<void(Result<std::shared_ptr<Socket>>)>& done);
  /// Closes the sockets of processes that have died, as the kernel does.
  void close_orphans();

  /// How many of the bytes that were sent on one of its sockets the peer has yet to take.
  static std::size_t in_flight(const Socket& socket);
  /// The peer sees the end of its input, and may still send.
  static void stop_writing(Socket& socket);

  /// Each hits about half of the connections, or all of them.
  void cut(bool all = false);
  /// From now on the server's bytes vanish, while the client's still arrive.
  void lose_answers(bool all = false);

 private:
  class End;
  void for_some(bool all, const std::function<void(End& client, End& server)>& fault);

  Scheduler& scheduler_;
  std::map<std::uint16_t, std::pair<Owner, Accept>> listeners_;
  std::vector<std::pair<std::shared_ptr<End>, std::shared_ptr<End>>> links_;
};

}  // namespace runnel::sim
