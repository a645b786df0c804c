#pragma once

#include "async/admin.h"
#include "async/producer.h"
#include "async/shared_reads.h"
#include "async/topic_tail.h"

namespace runnel::async {

/// What a gateway needs of the broker, over one connection. It is used on that connection's loop.
struct Clients {
  explicit Clients(Connection& to_broker) : connection{to_broker} {}

  Async<> close() {
    co_await producer.close();
    // Its answer comes after those to the farewells that nobody waits for.
    const wire::PingT ping;
    if (connection.connected()) co_await call(connection, ping);
  }

  Connection& connection;
  EventLoop& loop = connection.loop();
  MemoryBudget memory{384_MiB};
  Admin admin{connection};
  Producer producer{connection, admin};
  SharedReads reads{connection, memory};
  std::shared_ptr<TopicTails> tails = std::make_shared<TopicTails>(connection);
};

}  // namespace runnel::async
