#pragma once

#include "gateway/kafka/wire/record_messages.h"
#include "tests/sim/kafka_client.h"

namespace runnel::sim {

/// A Kafka client that fetches, and checks each record and each offset that it passes.
class KafkaFetcher : public KafkaClient {
 protected:
  using KafkaClient::KafkaClient;

  /// One long poll for all of `places`.
  Async<> fetch();
  /// Asks for the offset of a time, which may be Kafka's `earliest` or `latest`. Nothing after an
  /// error.
  Async<std::optional<kafka::ListOffsets::Outcome>> list_offset(std::int32_t partition,
                                                                std::int64_t time);
  /// Whether it is past every record that anyone has seen in this partition.
  [[nodiscard]] bool has_caught_up(std::int32_t partition) const;
  /// The end of what anyone has seen in this partition.
  [[nodiscard]] Offset known_end(std::int32_t partition) const;

  static constexpr std::int64_t latest = -1;
  static constexpr std::int64_t earliest = -2;

  /// The next offset of each partition that it reads.
  std::map<std::int32_t, Offset> places;

 private:
  void read_batches(const kafka::Fetch::Outcome& outcome);
  void pass_up_to(std::int32_t partition, Offset end);
  Async<> move_to_the_floor(std::int32_t partition);
};

/// A consumer with no group, which reads all partitions and sometimes seeks.
class KafkaConsumer final : public KafkaFetcher {
 public:
  KafkaConsumer(World& home, const KafkaSetup& setup, History& read);

  void surprise() override;
  [[nodiscard]] bool idle() const override;

 private:
  Async<> step() override;
  Async<> seek();

  bool wants_to_seek_ = one_in(3);
  ActorTasks tasks_{world.machine, *this};
};

}  // namespace runnel::sim
