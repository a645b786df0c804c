#include "gateway/kafka/server.h"

#include "gateway/kafka/session.h"

namespace runnel::kafka {
namespace {

constexpr Duration tick_interval = 250ms;
constexpr int ticks_per_sweep = 8;

/// Sends the holds on groups again after a reconnect, since the broker forgets them with the
/// connection.
class HoldKeeper final : public Connection::Observer {
 public:
  explicit HoldKeeper(const Coordinator& coordinator) : coordinator_{coordinator} {}
  void on_connected() override { coordinator_.count_all(); }

 private:
  const Coordinator& coordinator_;
};

}  // namespace

Services::Services(Connection& connection, const Settings& settings)
    : options{settings.options},
      clients{connection, settings.memory_bytes},
      visitors{connection},
      coordinator{
          [&connection](wire::HoldGroupT hold) { connection.tell(wire::wrap(std::move(hold))); }},
      cluster{settings.cluster},
      uploads{settings.upload_bytes} {}

Server::Server(Connection& connection, const Settings& settings, Acceptors acceptors,
               std::optional<Tls> tls)
    : services_{connection, settings},
      holds_{std::make_shared<HoldKeeper>(services_.coordinator)},
      tasks_{connection.loop()},
      listener_{connection.loop(), std::move(acceptors), std::move(tls)} {
  connection.observe(holds_);
  tasks_.spawn(tick());
  listener_.start(std::bind_front(serve_connection, std::ref(services_)),
                  {&services_.clients.memory, &services_.uploads});
}

Async<> Server::tick() {
  for (std::uint64_t count = 1; !ticker_.cancelled(); ++count) {
    co_await ticker_.sleep_for(tick_interval);
    services_.coordinator.tick(services_.clients.loop.now());
    if (count % ticks_per_sweep != 0) continue;
    services_.topics.sweep();
    services_.batches.sweep();
    services_.intake.unpacked = {};
  }
}

Async<> Server::close() {
  services_.coordinator.close();
  co_await listener_.close();
  // The sweeps go on until now, because the last fetches may wait for the cache's memory.
  ticker_.cancel();
  co_await tasks_.join();
  co_await services_.clients.close();
}

}  // namespace runnel::kafka
