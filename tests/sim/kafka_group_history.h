#pragma once

#include "gateway/kafka/wire/group_messages.h"
#include "tests/sim/world.h"

namespace runnel::sim {

/// All that the members of a Kafka group were told, held against the promises. A broken one throws.
class KafkaGroupHistory {
 public:
  static constexpr const char* name = "kafka-group";

  /// Generations start again from 1 once a group is empty, or has a new gateway. Member ids do not
  /// repeat, so the leader's id tells such generations apart.
  struct Generation {
    std::string leader;
    std::int32_t number = -1;
    auto operator<=>(const Generation&) const = default;
  };
  struct Share {
    Generation generation;
    std::vector<std::int32_t> partitions;
  };
  struct Commit {
    std::int32_t partition = 0;
    /// Where the member has read to.
    Offset position = 0;
    /// What it has sent, which Kafka allows to lie past the end.
    std::int64_t offset = 0;
    Duration sent_at{};
    std::optional<Duration> acked_at{};
    bool is_refused = false;
  };

  KafkaGroupHistory(World& world, History& read, std::size_t members)
      : topic{read}, world_{world}, shares_(members) {}

  void joined(const kafka::JoinGroup::Response& response);
  /// Whether a member has heard of a later generation of this member's group.
  [[nodiscard]] bool is_outdated(const std::string& member, std::int32_t generation) const;
  /// `owner` is the member's instance if it has one, or else its id.
  void synced(const std::string& owner, const Share& share);
  /// What the member in this role reads now, if it is in a generation.
  void set_share(std::size_t role, std::optional<Share> share) {
    shares_.at(role) = std::move(share);
  }
  /// Whether all members are in one generation, which has given out all partitions.
  [[nodiscard]] bool is_settled() const;

  /// Returns the commit's number, which goes with it as its metadata.
  std::size_t sent(std::int32_t partition, Offset position, std::int64_t offset);
  void acked(std::size_t commit);
  void refused(std::size_t commit) { commits_.at(commit).is_refused = true; }

  /// By partition, when the latest commit that is acked was sent. Any commit that was acked before
  /// then has been replaced.
  using Horizons = std::map<std::int32_t, Duration>;
  [[nodiscard]] const Horizons& horizons() const { return horizons_; }
  /// Checks a stored position that was asked for after `before` was taken. Returns where to read
  /// on.
  [[nodiscard]] Offset saw_stored(const Horizons& before, std::int32_t partition,
                                  std::int64_t offset, const std::string& metadata) const;
  /// Checks what the broker itself says is stored.
  void audit() const;

  History& topic;

 private:
  World& world_;
  /// By member id. Members who have been in a generation together share the latest one heard of.
  std::map<std::string, std::shared_ptr<std::int32_t>> latest_generations_;
  std::map<std::pair<Generation, std::int32_t>, std::string> owners_;
  std::vector<std::optional<Share>> shares_;
  std::vector<Commit> commits_;
  Horizons horizons_;
};

}  // namespace runnel::sim
