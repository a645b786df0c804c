#pragma once

#include "gateway/http/exchange.h"

namespace runnel::gateway {

class Transport;

/// What it returns is sent, unless it has begun an answer itself. It may throw Refusal.
using Handler = std::function<Async<Response>(Exchange&)>;

/// Answers one request after another, until either side has had enough. A connection that is past
/// the limit gets one request, and little time.
Async<> serve_connection(Transport& transport, const Handler& handler, StatusCounts& answers,
                         bool is_past_the_limit);

}  // namespace runnel::gateway
