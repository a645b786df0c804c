#pragma once

#include "gateway/kafka/coordinator.h"
#include "tests/sim/actor.h"

namespace runnel::sim {

/// What one of Kafka's groups has stored. Each position has a number of its own as its note.
struct KafkaPositions {
  History* topic = nullptr;
  std::uint64_t last_number = 0;
  /// By partition.
  std::map<std::uint32_t, std::uint64_t> confirmed;
};

/// The Kafka gateway's coordinator, with members that come, go, fall silent and lose answers.
class KafkaGroupActor final : public Actor {
 public:
  KafkaGroupActor(World& home, KafkaPositions& positions);

  void write(std::uint64_t more) override { uncommitted_ += more / 8; }
  void surprise() override;
  /// All members are in one generation, which has given out all partitions.
  [[nodiscard]] bool idle() const override;

 private:
  struct Member {
    enum class Step : std::uint8_t { joining, waiting, syncing, reading, gone };
    kafka::NullableText instance;
    std::string id{};
    std::string former{};
    std::int32_t generation = -1;
    Step step = Step::joining;
    std::vector<kafka::NamedBytes> assignments{};
    /// One byte for each.
    std::string partitions{};
    Instant silent_until{};
    /// Answers to its earlier requests are lost.
    std::uint64_t request = 0;
  };
  using Step = Member::Step;

  bool act() override;
  void add_member(const kafka::NullableText& instance);
  void join(Member& member);
  void joined(Member& member, const kafka::JoinGroup::Response& response) const;
  void sync(Member& member);
  void read(Member& member);
  void commit(const Member& member);
  static void fail(Member& member, kafka::Code error);

  KafkaPositions& positions_;
  kafka::Coordinator coordinator_;
  std::deque<Member> members_;
  /// The latest that any member has heard of.
  std::int32_t generation_ = 0;
  std::map<char, std::string> owners_;
  std::uint64_t uncommitted_ = 0;
  std::uint64_t surprises_ = below(6);
  const std::int32_t rebalance_timeout_ms_ = one_of({1000, 8000});
};

void audit_kafka_positions(World& world, const KafkaPositions& positions);

}  // namespace runnel::sim
