#pragma once

#include <runnel/http_gateway.h>

#include "gateway/http/call.h"
#include "queue/queues.h"

namespace runnel::gateway {

/// What the routes work with, on the gateway's one thread.
struct Services {
  async::Clients clients;
  queue::Queues queues{clients};
  Guard guard;
  std::unique_ptr<Visitors> visitors{};
  /// For bodies while they arrive, so that slow uploads cannot use up the memory for all else.
  async::MemoryBudget uploads{128_MiB};
  std::function<UdpCounts()> udp_counts;
  StatusCounts answers{};
};

Routes simple_routes();
Routes admin_routes();
Routes record_routes();
Routes queue_routes();
Routes user_routes();
Routes watch_routes();

/// In Prometheus's text format. `memory` grows with the text.
Async<std::string> render_metrics(const Call& call, async::MemoryBudget::Share& memory);

/// How many records the topic has had since it was made.
inline std::uint64_t committed_records(const TopicInfo& topic) {
  std::uint64_t records = 0;
  for (const PartitionInfo& partition : topic.partitions) records += partition.end_offset;
  return records;
}

}  // namespace runnel::gateway
