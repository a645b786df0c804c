#pragma once

#include "gateway/kafka/call.h"

namespace runnel::kafka {

/// Lets a client in, and answers its requests in their order, until either side has had enough.
Async<> serve_connection(Services& services, gateway::Transport& transport, bool is_past_the_limit);

}  // namespace runnel::kafka
