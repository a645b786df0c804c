#pragma once

#include <runnel/http_gateway.h>

#include "gateway/http/call.h"
#include "queue/queues.h"

namespace runnel::gateway {

/// What the routes work with, on the gateway's one thread.
struct Services {
  async::Clients clients;
  queue::Queues queues{clients};
  /// The question about the simple queue's size that is under way.
  std::optional<async::Completion<wire::QueueStateT>> simple_counts{};
  Guard guard;
  std::unique_ptr<Visitors> visitors{};
  /// Bodies that are still arriving have a budget of their own, so that slow uploads cannot use up
  /// the memory for all else.
  async::MemoryBudget uploads{128_MiB};
  std::function<UdpCounts()> udp_counts;
  StatusCounts answers{};
};

Routes simple_routes();
Routes topic_routes();
Routes group_routes();
Routes publishing_routes();
Routes record_routes();
Routes queue_routes();
Routes user_routes();
Routes watch_routes();
Routes console_routes();

/// The console's page, which has nothing of the store in it, and says how to sign in where that is
/// needed.
Response console_response(unsigned status);

/// In Prometheus's text format. `memory` grows with the text.
Async<std::string> render_metrics(const Call& call, async::MemoryBudget::Share& memory);

}  // namespace runnel::gateway
