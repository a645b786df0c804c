#pragma once

#include "tests/sim/kafka_connection.h"
#include "tests/sim/kafka_host.h"

namespace runnel::sim {

/// A program on another host that knows Runnel only through Kafka's protocol.
class KafkaClient : public Actor {
 public:
  /// Drops its connection.
  void surprise() override;

 protected:
  KafkaClient(World& home, const KafkaSetup& setup, History& used);

  bool act() override { return false; }
  /// Takes one step after another for ever, and connects again whenever it must. A subclass
  /// spawns it.
  Async<> run();
  /// Does a little work on a connection that has signed in. It may throw KafkaConnection::Lost.
  virtual Async<> step() = 0;

  template <class Request>
  Async<KafkaConnection::Reply<Request>> ask(Request request, kafka::Version least = 0,
                                             Duration long_wait = {}) {
    return gateway.ask(std::move(request), patience_ + long_wait, least);
  }
  /// Checks that a fault explains the error. The client may then try another gateway.
  void suffer(kafka::Code error, std::string_view request);
  [[nodiscard]] const std::string& topic_name() const { return topic.topic.info.name; }

  History& topic;
  KafkaConnection gateway;
  /// As the gateway last gave it.
  std::size_t partitions = 0;

  Async<> learn_partitions();

 private:
  Async<> sign_in();
  Async<std::string> authenticate(std::string message);
  Async<> sign_in_with_scram(const std::string& token);
  /// Leaves a second connection stalled in the middle of a large request.
  void stall(std::uint16_t port);
  void on_hang_up();

  const KafkaSetup& setup_;
  const Duration patience_ = one_in(3) ? 1s + up_to(2s) : 10s;
  bool is_to_stall_ = setup_.is_short_of_memory && one_in(2);
  std::shared_ptr<Socket> stalled_;
};

}  // namespace runnel::sim
