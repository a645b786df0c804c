#include "tests/sim/kafka_group_history.h"

namespace runnel::sim {

void KafkaGroupHistory::joined(const kafka::JoinGroup::Response& response) {
  std::vector ids{response.member, response.leader};
  for (const kafka::JoinGroup::Member& member : response.members) ids.push_back(member.id);
  const auto known = std::ranges::find_if(
      ids, [this](const std::string& id) { return latest_generations_.contains(id); });
  const auto latest =
      known == ids.end() ? std::make_shared<std::int32_t>() : latest_generations_.at(*known);
  for (const std::string& id : ids) {
    std::int32_t& own = *latest_generations_.try_emplace(id, latest).first->second;
    own = std::max(own, response.generation);
  }
}

bool KafkaGroupHistory::is_outdated(const std::string& member, std::int32_t generation) const {
  return generation < *latest_generations_.at(member);
}

void KafkaGroupHistory::synced(const std::string& owner, const Share& share) {
  for (const std::int32_t partition : share.partitions) {
    expect(owners_.try_emplace({share.generation, partition}, owner).first->second == owner,
           "two Kafka members have one partition");
  }
}

bool KafkaGroupHistory::is_settled() const {
  std::size_t owned = 0;
  std::set<std::int32_t> generations;
  for (const std::optional<Share>& share : shares_) {
    if (!share) return false;
    generations.insert(share->generation.number);
    owned += share->partitions.size();
  }
  return generations.size() == 1 && owned == topic.topic.partitions();
}

std::size_t KafkaGroupHistory::sent(std::int32_t partition, Offset position, std::int64_t offset) {
  commits_.push_back({partition, position, offset, world_.machine.scheduler.now()});
  return commits_.size() - 1;
}

void KafkaGroupHistory::acked(std::size_t commit) {
  Commit& stored = commits_.at(commit);
  stored.acked_at = world_.machine.scheduler.now();
  horizons_[stored.partition] = std::max(horizons_[stored.partition], stored.sent_at);
}

// A commit that was never answered may arrive late, and so replace one that was sent after it.
Offset KafkaGroupHistory::saw_stored(const Horizons& before, std::int32_t partition,
                                     std::int64_t offset, const std::string& metadata) const {
  const auto horizon = before.find(partition);
  if (offset < 0) {
    expect(horizon == before.end(), "a stored position of a Kafka group was lost");
    return 0;
  }
  const Commit& commit = commits_.at(std::stoull(metadata));
  expect(commit.partition == partition && commit.offset == offset,
         "a Kafka group has a position that was never sent");
  expect(!commit.is_refused, "a Kafka group has a position that was refused");
  expect(horizon == before.end() || commit.acked_at.value_or(Duration::max()) >= horizon->second,
         "a stored position of a Kafka group was lost");
  return commit.position;
}

void KafkaGroupHistory::audit() const {
  const Horizons before = horizons_;
  if (before.empty()) return;
  auto group =
      world_.machine.request<wire::GroupT>(wire::DescribeGroupT{.name = name, .with_notes = true});
  expect(group && group.value().topics.size() == 1, "a Kafka group was lost");
  const wire::GroupTopicT& stored = *group.value().topics[0];
  for (const auto& [partition, horizon] : before) {
    expect(stored.positioned.at(partition), "a stored position of a Kafka group was lost");
    const auto offset =
        static_cast<std::int64_t>(stored.positions[partition] + stored.past_ends.at(partition));
    const Offset position = saw_stored(before, partition, offset, stored.notes.at(partition));
    expect(stored.positions[partition] >= position, "a stored position of a Kafka group was lost");
    expect(stored.positions[partition] <= stored.end_offsets[partition],
           "a Kafka group's position is past the end");
  }
}

}  // namespace runnel::sim
