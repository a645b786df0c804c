#pragma once

#include <runnel/http_gateway.h>

#include "gateway/call.h"
#include "gateway/queues.h"

namespace runnel::gateway {

/// What the routes work with. Any thread may use it.
struct Services {
  Clients clients;
  Queues queues{clients};
  Guard guard;
  std::function<UdpCounts()> udp_counts;
  StatusCounts answers{};
};

void add_simple_routes(Routes& routes, Services& services);
void add_admin_routes(Routes& routes, Services& services);
void add_record_routes(Routes& routes, Services& services);
void add_queue_routes(Routes& routes, Services& services);
void add_watch_routes(Routes& routes, Services& services);

/// In Prometheus's text format.
std::string render_metrics(Services& services);

}  // namespace runnel::gateway
