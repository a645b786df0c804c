#pragma once

#include "tests/sim/kafka_consumer.h"
#include "tests/sim/kafka_group_history.h"

namespace runnel::sim {

/// A consumer in a Kafka group, which joins, syncs, fetches, commits and sends heartbeats. It also
/// falls silent, leaves, and comes back as another.
class KafkaMember final : public KafkaFetcher {
 public:
  /// A static member has the same instance as the earlier ones in its `role`.
  KafkaMember(World& home, const KafkaSetup& setup, KafkaGroupHistory& group, std::size_t role,
              bool is_static);

  void surprise() override;
  [[nodiscard]] bool idle() const override;

 private:
  /// What it has been given in one generation.
  struct Term {
    std::string member;
    KafkaGroupHistory::Share share;
  };

  Async<> step() override;
  Async<> join();
  Async<> sync(const kafka::JoinGroup::Response& joined);
  Async<> find_positions();
  Async<> commit(Term term);
  Async<> beat();
  Async<> misbehave();
  void fail(kafka::Code error, std::string_view request);
  void end_term();
  /// The least version of a request that can name the instance, if there is one.
  [[nodiscard]] kafka::Version naming_instance(kafka::Version version) const;

  KafkaGroupHistory& group_;
  const std::size_t role_;
  const kafka::NullableText instance_;
  const std::int32_t rebalance_timeout_ms_ = one_of({1000, 8000});
  std::string id_;
  std::optional<Term> term_;
  std::optional<Term> last_term_;
  bool has_positions_ = false;
  /// The places that it has had an ack for.
  std::map<std::int32_t, Offset> committed_;
  std::uint64_t surprises_ = below(3);
  ActorTasks tasks_{world.machine, *this};
};

}  // namespace runnel::sim
