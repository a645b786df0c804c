#pragma once

#include "stream/io/pulled_socket.h"
#include "stream/os/loop_thread.h"

namespace runnel {

/// Listens on one port at each of the host's addresses that this machine has. Throws io_error.
Acceptors open_acceptors(LoopThread& loop, const Address& address);

}  // namespace runnel
