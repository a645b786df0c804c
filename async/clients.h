#pragma once

#include "async/admin.h"
#include "async/producer.h"
#include "async/shared_reads.h"
#include "async/topic_tail.h"

namespace runnel::async {

/// What a gateway needs of the broker, over one connection. It is used on that connection's loop.
struct Clients {
  static constexpr std::size_t usual_memory_bytes = 384_MiB;

  explicit Clients(Connection& to_broker, std::size_t memory_bytes = usual_memory_bytes)
      : connection{to_broker}, memory{memory_bytes} {}

  Async<> close() {
    co_await producer.close();
    // Nobody waits for the farewells of writers and subscriptions. The broker answers in order, so
    // it has dealt with them all once it has answered this.
    const wire::PingT ping;
    if (connection.connected()) co_await call(connection, ping);
  }

  Connection& connection;
  EventLoop& loop = connection.loop();
  MemoryBudget memory;
  Admin admin{connection};
  Producer producer{connection, admin};
  SharedReads reads{connection, memory};
  std::shared_ptr<TopicTails> tails = std::make_shared<TopicTails>(connection);
};

}  // namespace runnel::async
