#pragma once

#include "gateway/kafka/wire/record_messages.h"
#include "tests/sim/kafka_client.h"

namespace runnel::sim {

/// An idempotent producer. It keeps several requests in flight, and sends again what is not acked,
/// to whichever gateway it can reach.
class KafkaProducer final : public KafkaClient {
 public:
  KafkaProducer(World& home, const KafkaSetup& setup, History& written);

  void write(std::uint64_t more) override;
  [[nodiscard]] bool idle() const override;

 private:
  struct Batch {
    std::uint32_t partition = 0;
    std::vector<std::uint64_t> numbers{};
    std::string bytes{};
    bool is_acked = false;
  };
  using Batches = std::vector<std::shared_ptr<Batch>>;
  /// What goes to one partition.
  struct Lane {
    std::int16_t epoch = 0;
    std::int32_t next_sequence = 0;
    std::deque<std::shared_ptr<Batch>> unacked;
    /// So many of those have been sent since the last failure.
    std::size_t sent = 0;
    std::size_t in_flight = 0;
    /// Then it sends nothing until all in flight is answered, and starts again from the front.
    bool has_failed = false;
  };

  Async<> step() override;
  void make_batches();
  Async<> send(Batches batches);
  void hear(Batch& batch, const kafka::Produce::Outcome& outcome);
  void settle(const Batch& batch, bool has_failed);

  const std::size_t source_;
  std::int64_t id_ = -1;
  std::uint64_t unwritten_ = 0;
  /// A batch may have been refused for lack of a right, with the answer lost. If it was the first
  /// in its partition, the next one is taken once the right is back, as Kafka would take it.
  bool may_have_missed_a_denial_ = false;
  std::map<std::uint32_t, Lane> lanes_;
  async::Waiter until_there_is_work_;
  ActorTasks tasks_{world.machine, *this};
};

}  // namespace runnel::sim
