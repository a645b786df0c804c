#include "broker/readers/group_members.h"

#include "broker/log/seek.h"
#include "stream/base/random.h"

namespace runnel::broker {
namespace {

// A reader that is back within this time is still the member that it was.
constexpr Duration patience_with_readers = 1h;

}  // namespace

GroupMembers::GroupMembers(Context& context, Topics& topics, GroupPositions& positions,
                           GroupAttendance& attendance)
    : context_{context}, topics_{topics}, positions_{positions}, attendance_{attendance} {
  topics_.on({TopicChange::deleting}, [this](const Topic& topic) {
    for (const auto& [name, group] : groups_) forget(name, topic.key);
  });
}

void GroupMembers::note_change(const std::string& group, TopicKey topic) {
  groups_[group].members_changed.insert(topic);
  to_announce_[group].insert(topic);
}

void GroupMembers::join(const std::string& group, ClientId client, std::uint32_t subscription,
                        Topic& topic, const wire::LocateT& choice,
                        const std::vector<Offset>& start) {
  if (!memberships_.try_emplace({client, topic.key}, group).second) return;
  note_change(group, topic.key);
  std::vector<StoredPosition>& positions = positions_.find_or_add(group, topic);
  Group& joined = groups_[group];
  ++joined.topic_counts[client];
  positions_.set_readers(group, joined.topic_counts.size());
  Member& member = joined.topics[topic.key].members[client] = {
      subscription, std::vector<bool>(topic.partitions()), choice.partitions.empty()};
  attendance_.arrive(group, {client, patience_with_readers});
  for (const std::uint32_t partition : chosen_partitions(topic, choice)) {
    member.partitions[partition] = true;
    StoredPosition& stored = positions[partition];
    const bool returns = stored.holder == client && !stored.held;
    if (stored.positioned && !returns) continue;
    if (!stored.positioned) stored.position = start[partition];
    stored.positioned = true;
    stored.awaited = false;
    stored.held = returns;
    positions_.save(group, topic.key, partition);
  }
  topics_.publish(TopicChange::positions_moved, topic);
}

void GroupMembers::topic_grown(const Topic& topic) {
  for (auto& [name, group] : groups_) {
    const auto shared = group.topics.find(topic.key);
    if (shared == group.topics.end()) continue;
    for (auto& [client, member] : shared->second.members)
      member.partitions.resize(topic.partitions(), member.takes_any);
    note_change(name, topic.key);
  }
}

void GroupMembers::remove_member(const std::string& name, SharedTopic& topic, ClientId client) {
  const auto member = topic.members.extract(client);
  if (!member) return;
  Group& group = groups_.at(name);
  group.totals[client] -= member.mapped().share;
  if (group.totals[client] == 0) group.totals.erase(client);
  if (--group.topic_counts[client] == 0) group.topic_counts.erase(client);
  positions_.set_readers(name, group.topic_counts.size());
}

void GroupMembers::drop_member(const std::string& name, TopicKey topic, ClientId client,
                               bool may_return) {
  note_change(name, topic);
  remove_member(name, groups_.at(name).topics[topic], client);
  std::vector<StoredPosition>& positions = *positions_.find(name, topic);
  for (std::uint32_t partition = 0; partition < positions.size(); ++partition) {
    StoredPosition& stored = positions[partition];
    if (stored.holder != client || !stored.held) continue;
    stored.held = false;
    if (!may_return) stored.holder = nobody;
    positions_.save(name, topic, partition);
  }
}

void GroupMembers::leave(ClientId client, TopicKey topic) {
  const auto membership = memberships_.extract({client, topic});
  if (!membership) return;
  drop_member(membership.mapped(), topic, client, false);
  note_leaving(membership.mapped(), client);
}

void GroupMembers::client_gone(ClientId client) {
  for (auto next = memberships_.lower_bound({client, TopicKey{}});
       next != memberships_.end() && next->first.first == client; next = memberships_.erase(next)) {
    drop_member(next->second, next->first.second, client, true);
    attendance_.note_absence(next->second, client);
  }
}

void GroupMembers::evict_all_but(const std::string& group, ClientId client) {
  for (const auto& [topic, positions] : positions_.all().at(group).topics) {
    for (const StoredPosition& stored : positions) {
      if (stored.held && stored.holder != client) drop_member(group, topic, stored.holder, false);
    }
  }
}

void GroupMembers::forget(const std::string& group, TopicKey topic) {
  const auto found = groups_.find(group);
  if (found == groups_.end()) return;
  auto removed = found->second.topics.extract(topic);
  while (removed && !removed.mapped().members.empty()) {
    const ClientId member = removed.mapped().members.begin()->first;
    memberships_.erase({member, topic});
    remove_member(group, removed.mapped(), member);
    note_leaving(group, member);
  }
  if (removed) note_change(group, topic);
}

std::set<ClientId> GroupMembers::of(const std::string& group) const {
  std::set<ClientId> members;
  if (const auto found = groups_.find(group); found != groups_.end()) {
    for (const auto& [client, count] : found->second.topic_counts) members.insert(client);
  }
  return members;
}

bool GroupMembers::has_any(const std::string& group, TopicKey topic) const {
  const auto found = groups_.find(group);
  return found != groups_.end() && found->second.topics.contains(topic) &&
         !found->second.topics.at(topic).members.empty();
}

std::map<TopicKey, std::uint32_t> GroupMembers::subscriptions_of(const std::string& group,
                                                                 ClientId client) const {
  std::map<TopicKey, std::uint32_t> subscriptions;
  for (auto next = memberships_.lower_bound({client, TopicKey{}});
       next != memberships_.end() && next->first.first == client; ++next) {
    const TopicKey topic = next->first.second;
    if (next->second == group)
      subscriptions[topic] = groups_.at(group).topics.at(topic).members.at(client).subscription;
  }
  return subscriptions;
}

void GroupMembers::note_leaving(const std::string& group, ClientId client) {
  if (!groups_.at(group).topic_counts.contains(client)) attendance_.forget(group, client);
}

Move GroupMembers::move_in(const wire::Move& request) const {
  return {.topic = topics_.at(TopicKey{request.topic()}),
          .partition = request.partition(),
          .to = request.to(),
          .generation = request.generation()};
}

SyncPoint GroupMembers::apply(const std::string& group, const wire::Move& request, Sync sync) {
  const Move move = move_in(request);
  const Topic& topic = move.topic;
  const auto [point, is_new] = positions_.apply(group, move, sync);
  StoredPosition& stored = positions_.find(group, topic.key)->at(move.partition);
  if (is_new) attendance_.note_ack(group, stored.holder);
  if (request.release()) {
    rare_path<"groups: a partition is handed over">();
    stored.held = false;
    stored.holder = nobody;
  }
  const auto found = groups_.find(group);
  const bool has_standby = found != groups_.end() && found->second.topics.contains(topic.key) &&
                           found->second.topics.at(topic.key).has_standby;
  if (!request.release() && !has_standby) return point;
  // Another member will be told of this position, so it is synced in this round.
  positions_.save(group, topic.key, move.partition);
  to_announce_[group].insert(topic.key);
  return point;
}

void GroupMembers::tick() {
  if (--ticks_to_return_ != -1) return;
  for (const auto& [name, group] : positions_.all()) {
    for (const auto& [topic, positions] : group.topics) {
      for (const StoredPosition& stored : positions) {
        const auto membership = memberships_.find({stored.holder, topic});
        if (stored.held && (membership == memberships_.end() || membership->second != name))
          drop_member(name, topic, stored.holder, true);
      }
    }
  }
}

void GroupMembers::assign_partitions() {
  for (auto& [name, topics] : std::exchange(to_announce_, {})) {
    Group& group = groups_[name];
    std::set<TopicKey> to_balance = std::exchange(group.members_changed, {});
    if (!to_balance.empty() &&
        group.topics.size() <= context_.thresholds.topics_balanced_together) {
      for (const auto& [topic, shared] : group.topics) to_balance.insert(topic);
    }
    for (const TopicKey topic : to_balance) {
      const auto found = group.topics.find(topic);
      if (found != group.topics.end() && found->second.members.empty()) group.topics.erase(found);
    }
    const auto is_unread = [&](TopicKey topic) { return !group.topics.contains(topic); };
    std::erase_if(to_balance, is_unread);
    std::erase_if(topics, is_unread);
    choose_targets(name, group, to_balance);
    topics.merge(to_balance);
    for (const TopicKey topic : topics) {
      grant(name, topic, group.topics.at(topic));
      announce(*positions_.find(name, topic), group.topics.at(topic));
    }
    if (group.topics.empty()) groups_.erase(name);
  }
}

void GroupMembers::choose_targets(const std::string& name, Group& group,
                                  const std::set<TopicKey>& topics) {
  std::vector<Share> shares;
  for (const TopicKey topic : topics) {
    Share& share = shares.emplace_back();
    for (auto& [client, member] : group.topics.at(topic).members) {
      share.willing[client] = member.partitions;
      group.totals[client] -= std::exchange(member.share, 0);
    }
    for (const StoredPosition& stored : *positions_.find(name, topic))
      share.owners.push_back(stored.held ? stored.holder : nobody);
  }
  balance(shares, group.totals);
  auto share = shares.begin();
  for (const TopicKey topic : topics) {
    SharedTopic& shared = group.topics.at(topic);
    shared.targets = std::move((share++)->owners);
    for (const ClientId target : shared.targets) {
      if (target == nobody) continue;
      ++shared.members.at(target).share;
      ++group.totals[target];
    }
  }
}

void GroupMembers::grant(const std::string& name, TopicKey topic, const SharedTopic& shared) {
  std::vector<StoredPosition>& positions = *positions_.find(name, topic);
  for (std::uint32_t partition = 0; partition < positions.size(); ++partition) {
    StoredPosition& stored = positions[partition];
    if (stored.held || shared.targets[partition] == nobody) continue;
    require(stored.positioned, "a partition is handed out only with a position");
    stored.generation = random_id();
    stored.holder = shared.targets[partition];
    stored.held = true;
    positions_.save(name, topic, partition);
  }
}

void GroupMembers::announce(const std::vector<StoredPosition>& positions, SharedTopic& shared) {
  shared.has_standby = false;
  for (auto& [client, member] : shared.members) {
    wire::AssignmentT assignment{.subscription = member.subscription};
    LastAssignment told;
    for (std::uint32_t partition = 0; partition < positions.size(); ++partition) {
      const StoredPosition& stored = positions[partition];
      const bool should_have_it = shared.targets[partition] == client;
      if (stored.held && stored.holder == client) {
        assignment.grants.emplace_back(stored.generation, stored.position, partition,
                                       !should_have_it);
        told.grants.emplace_back(stored.generation, !should_have_it);
      } else if (should_have_it) {
        told.awaited = ++assignment.awaited;
      }
    }
    if (assignment.grants.empty()) {
      shared.has_standby = true;
      for (const StoredPosition& stored : positions) told.positions.push_back(stored.position);
      assignment.positions = told.positions;
    }
    if (member.told == told) continue;
    member.told = std::move(told);
    context_.rounds.push(client, wire::wrap(std::move(assignment)));
  }
}

}  // namespace runnel::broker
