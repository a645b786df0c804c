#pragma once

#include "stream/io/pulled_socket.h"
#include "tests/sim/machine.h"

namespace runnel::sim {

/// Listens on a port of the simulated network for a gateway. Its sockets move bytes in pieces, and
/// make a writer wait while the peer does not take what was sent.
Acceptors open_acceptors(Machine& machine, Process& process, std::uint16_t port);

}  // namespace runnel::sim
