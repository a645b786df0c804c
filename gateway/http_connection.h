#pragma once

#include "gateway/exchange.h"
#include "gateway/http_transport.h"

namespace runnel::gateway {

/// Answers requests until the connection ends.
void serve_connection(Transport& transport, const Handler& handler, StatusCounts& answers);

}  // namespace runnel::gateway
