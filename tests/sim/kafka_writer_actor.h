#pragma once

#include "gateway/kafka/sequences.h"
#include "tests/sim/actor.h"

namespace runnel::sim {

/// Idempotent producers. They outlive each gateway, and send again what is not acked.
struct KafkaProducers {
  struct Batch {
    std::vector<std::uint64_t> numbers;
    std::string bytes;
    bool is_acked = false;
  };
  /// What one producer sends to one partition.
  struct Lane {
    kafka::Stamp stamp;
    std::size_t source = 0;
    std::deque<std::shared_ptr<Batch>> unacked{};
    /// So many of those are under way.
    std::size_t sent = 0;
  };

  History* topic = nullptr;
  /// Those with lower ids have given up.
  std::int64_t first_id = 0;
  /// By producer and partition.
  std::map<std::pair<std::int64_t, std::uint32_t>, Lane> lanes;
};

/// The Kafka gateway's writer of one topic.
class KafkaWriterActor final : public Actor {
 public:
  KafkaWriterActor(World& home, KafkaProducers& producers);

  void write(std::uint64_t more) override;
  void surprise() override;
  [[nodiscard]] bool idle() const override;

 private:
  using Lane = KafkaProducers::Lane;

  bool act() override;
  void note(const Error& error) override;
  void add_batch(Lane& lane, std::span<const std::unique_ptr<Draft>> drafts,
                 std::vector<std::uint64_t> numbers);
  void send(Lane& lane, std::uint32_t partition);
  void hear(Lane& lane, std::uint32_t partition, KafkaProducers::Batch& batch, Offset first);
  void lose_connections();

  KafkaProducers& producers_;
  History& topic_;
  kafka::Sequences::Writer writer_;
  std::shared_ptr<kafka::Sequences> sequences_;
  bool is_waiting_ = false;
  /// Answers on an earlier one are lost.
  std::uint64_t connection_number_ = 0;
};

}  // namespace runnel::sim
