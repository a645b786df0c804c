#pragma once

#include <boost/asio/io_context.hpp>

#include "async/admin.h"
#include "async/producer.h"
#include "async/shared_reads.h"
#include "async/topic_tail.h"

namespace runnel::async {

/// What a gateway needs of the broker, over one connection. It is used on that client's loop.
struct Clients {
  explicit Clients(Client& client)
      : executor{client.loop().context().get_executor()},
        connection{client.connection()},
        admin{client} {
    client.loop().run([this] { connection.observe(tails); });
  }

  Async<> close() {
    co_await producer.close();
    // Its answer comes after those to the farewells that nobody waits for.
    const wire::PingT ping;
    if (connection.connected()) co_await call(connection, ping);
  }

  boost::asio::any_io_executor executor;
  Connection& connection;
  MemoryBudget memory{384_MiB};
  Admin admin;
  Producer producer{connection, admin};
  SharedReads reads{connection, memory};
  std::shared_ptr<TopicTails> tails = std::make_shared<TopicTails>(connection);
};

}  // namespace runnel::async
