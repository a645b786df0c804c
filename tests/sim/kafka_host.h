#pragma once

#include "tests/sim/actor.h"
#include "tests/sim/actor_tasks.h"

namespace runnel::kafka {
class Server;
}

namespace runnel::sim {

/// What the seed has drawn for all of a world's Kafka gateways.
struct KafkaSetup {
  static std::uint16_t port_of(std::size_t broker) {
    return static_cast<std::uint16_t>(9092 + broker);
  }

  /// Then the budgets are so small that requests wait for memory, or are refused for lack of it.
  bool is_short_of_memory = one_in(4);
  bool takes_anonymous_clients = is_short_of_memory || one_in(2);
  /// Then a gateway ends with its broker, as in broker-server. Otherwise it reconnects.
  bool shares_its_brokers_process = !one_in(3);
};

/// The process that runs the real Kafka gateway of one broker, while that broker leads.
class KafkaHost final : public Actor {
 public:
  KafkaHost(World& home, const KafkaSetup& setup, std::size_t broker);
  KafkaHost(const KafkaHost&) = delete;
  KafkaHost& operator=(const KafkaHost&) = delete;
  ~KafkaHost() override;

  /// Stops the gateway in an orderly way.
  void stop() { until_stopped_.cancel(); }
  void surprise() override;

 private:
  bool act() override;
  Async<> serve();

  const KafkaSetup& setup_;
  const std::size_t broker_;
  /// The life of the broker that the gateway was started for. Null until then.
  Owner served_;
  async::Waiter until_stopped_;
  std::unique_ptr<kafka::Server> server_;
  ActorTasks tasks_{world.machine, *this};
};

}  // namespace runnel::sim
