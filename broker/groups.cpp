#include "broker/groups.h"

#include "broker/limits.h"
#include "broker/seek.h"
#include "stream/credentials.h"
#include "stream/names.h"

namespace runnel::broker {

Groups::Groups(Context& context, Topics& topics)
    : context_{context}, topics_{topics}, ticks_to_return_{context.config.ticks_per_session()} {
  context_.catalog.scan_slots(
      [&](const std::string& group, TopicKey topic, std::uint32_t partition, const Slot& slot) {
        std::vector<Slot>& slots = groups_[group].topics[topic].slots;
        if (slots.empty()) {
          slots.resize(topics_.at(topic).partitions());
          slots_ += slots.size();
        }
        slots.at(partition) = slot;
      });
  for (const bool shared : {false, true}) {
    for (const auto& [group, pattern] : context_.catalog.patterns(shared)) {
      groups_[group].patterns.insert(pattern);
      groups_[group].shares_patterns = shared;
      ++stored_patterns_;
    }
  }
}

bool Groups::has_positions(const std::string& group, const Topic& topic,
                           const std::vector<std::uint32_t>& partitions) const {
  const auto found = groups_.find(group);
  if (found == groups_.end() || !found->second.topics.contains(topic.key)) return false;
  const std::vector<Slot>& slots = found->second.topics.at(topic.key).slots;
  return std::ranges::all_of(partitions, [&](auto index) { return slots[index].positioned; });
}

void Groups::check_join(const std::string& group, const Topic& topic) const {
  check_name("group", group);
  const auto found = groups_.find(group);
  if (found == groups_.end())
    limits::check("groups", groups_.size() + 1, context_.config.max_groups);
  if (found == groups_.end() || !found->second.topics.contains(topic.key)) {
    limits::check("group positions", slots_ + topic.partitions(), limits::group_positions);
  }
}

Groups::Reading& Groups::reading_of(const std::string& group, const Topic& topic) {
  Reading& reading = groups_[group].topics[topic.key];
  slots_ += topic.partitions() - reading.slots.size();
  reading.slots.resize(topic.partitions());
  return reading;
}

void Groups::join(const std::string& group, ClientId client, std::uint32_t subscription,
                  const Topic& topic, const std::vector<std::uint32_t>& partitions,
                  const std::vector<Offset>& start) {
  if (!memberships_.try_emplace({client, topic.key}, group).second) return;
  groups_[group].members_changed.insert(topic.key);
  unsettled_[group].insert(topic.key);
  Reading& reading = reading_of(group, topic);
  Interest& interest =
      reading.members[client] = {subscription, std::vector<bool>(topic.partitions())};
  for (const std::uint32_t partition : partitions) {
    interest.partitions[partition] = true;
    Slot& slot = reading.slots[partition];
    const bool returns = slot.holder == client && !slot.held;
    if (slot.positioned && !returns) continue;
    if (!slot.positioned) slot.position = start[partition];
    slot.positioned = true;
    slot.held = returns;
    context_.catalog.save_slot(group, topic.key, partition, slot);
  }
}

void Groups::drop_member(const std::string& name, TopicKey topic, ClientId client,
                         bool may_return) {
  Group& group = groups_.at(name);
  Reading& reading = group.topics.at(topic);
  group.remove_member(reading, client);
  for (std::uint32_t partition = 0; partition < reading.slots.size(); ++partition) {
    Slot& slot = reading.slots[partition];
    if (slot.holder != client || !slot.held) continue;
    slot.held = false;
    if (!may_return) slot.holder = nobody;
    context_.catalog.save_slot(name, topic, partition, slot);
  }
  group.members_changed.insert(topic);
  unsettled_[name].insert(topic);
}

void Groups::Group::remove_member(Reading& reading, ClientId client) {
  const auto member = reading.members.extract(client);
  if (!member) return;
  totals[client] -= member.mapped().share;
  if (totals[client] == 0) totals.erase(client);
}

void Groups::drop_reading(Group& group, TopicKey topic) {
  auto removed = group.topics.extract(topic);
  if (!removed) return;
  Reading& reading = removed.mapped();
  slots_ -= reading.slots.size();
  while (!reading.members.empty()) {
    const ClientId member = reading.members.begin()->first;
    memberships_.erase({member, topic});
    group.remove_member(reading, member);
  }
}

void Groups::leave(ClientId client, TopicKey topic) {
  if (const auto membership = memberships_.extract({client, topic})) {
    drop_member(membership.mapped(), topic, client, false);
  }
}

void Groups::client_gone(ClientId client) {
  for (auto next = memberships_.lower_bound({client, TopicKey{}});
       next != memberships_.end() && next->first.first == client; next = memberships_.erase(next)) {
    drop_member(next->second, next->first.second, client, true);
  }
  release(client);
}

void Groups::forget_topic(TopicKey topic) {
  for (auto next = groups_.begin(); next != groups_.end();) {
    drop_reading(next->second, topic);
    next = next->second.is_unused() ? groups_.erase(next) : std::next(next);
  }
}

Slot* Groups::find_slot(const std::string& group, const wire::Move& move) {
  const auto found = groups_.find(group);
  if (found == groups_.end()) return nullptr;
  const auto reading = found->second.topics.find(TopicKey{move.topic()});
  return reading == found->second.topics.end() ? nullptr : &reading->second.slots[move.partition()];
}

void Groups::check_move(const std::string& group, const wire::Move& move) {
  const Topic& topic = topics_.at(TopicKey{move.topic()});
  check_offset(topic, move.partition(), move.to());
  const Slot* const slot = find_slot(group, move);
  if (slot == nullptr || !slot->held || slot->generation != move.generation()) {
    rare_path<"groups: an evicted member's position is refused">();
    throw make_error(ErrorCode::evicted,
                     "this member of group {} no longer holds partition {} of topic {}",
                     quote(group), move.partition(), quote(topic.name));
  }
}

void Groups::check_atomic_move(const std::string& group, const wire::Move& move, bool may_repeat) {
  const Topic& topic = topics_.at(TopicKey{move.topic()});
  check_partition(topic.name, move.partition(), topic.partitions());
  const Slot* const slot = find_slot(group, move);
  if (may_repeat && slot != nullptr && slot->position == move.to() &&
      slot->generation == move.generation())
    return;
  check_move(group, move);
  if (slot->position != move.from()) {
    throw make_error(
        ErrorCode::conflict,
        "group {} is at offset {} of partition {} of topic {}, and the commit starts from {}",
        quote(group), slot->position, move.partition(), quote(topic.name), move.from());
  }
}

void Groups::apply_move(const std::string& group, const wire::Move& move) {
  Slot& slot = *find_slot(group, move);
  const Topic& topic = topics_.at(TopicKey{move.topic()});
  const Offset passed_deleted = std::min(move.to(), topic.floor.ends[move.partition()]);
  if (passed_deleted > slot.position) {
    rare_path<"groups: retention overtakes one">();
    slot.missed += passed_deleted - slot.position;
  }
  slot.position = move.to();
  if (move.release()) {
    rare_path<"groups: a partition is handed over">();
    slot.held = false;
    slot.holder = nobody;
  }
  if (move.release() || groups_.at(group).topics.at(topic.key).has_standby) {
    unsettled_[group].insert(topic.key);
    context_.catalog.save_slot(group, topic.key, move.partition(), slot);
  } else {
    context_.catalog.save_position(group, topic.key, move.partition(), slot);
  }
}

void Groups::tick() {
  if (--ticks_to_return_ != -1) return;
  for (auto& [name, group] : groups_) {
    for (auto& [topic, reading] : group.topics) {
      for (const Slot& slot : reading.slots) {
        if (slot.held && !reading.members.contains(slot.holder))
          drop_member(name, topic, slot.holder, true);
      }
    }
  }
}

void Groups::settle() {
  for (auto& [name, topics] : std::exchange(unsettled_, {})) {
    const auto found = groups_.find(name);
    if (found == groups_.end()) continue;
    Group& group = found->second;
    std::set<TopicKey> to_balance = std::exchange(group.members_changed, {});
    if (!to_balance.empty() &&
        group.topics.size() <= context_.thresholds.topics_balanced_together) {
      for (const auto& [topic, reading] : group.topics) to_balance.insert(topic);
    }
    const auto is_gone = [&](TopicKey topic) { return !group.topics.contains(topic); };
    std::erase_if(to_balance, is_gone);
    std::erase_if(topics, is_gone);
    choose_targets(group, to_balance);
    topics.merge(to_balance);
    for (const TopicKey topic : topics) {
      grant(name, topic, group.topics.at(topic));
      announce(group.topics.at(topic));
    }
  }
}

void Groups::choose_targets(Group& group, const std::set<TopicKey>& topics) {
  std::vector<Share> shares;
  for (const TopicKey topic : topics) {
    Reading& reading = group.topics.at(topic);
    Share& share = shares.emplace_back();
    for (auto& [client, interest] : reading.members) {
      share.willing[client] = interest.partitions;
      group.totals[client] -= std::exchange(interest.share, 0);
    }
    for (const Slot& slot : reading.slots) share.owners.push_back(slot.held ? slot.holder : nobody);
  }
  balance(shares, group.totals);
  auto share = shares.begin();
  for (const TopicKey topic : topics) {
    Reading& reading = group.topics.at(topic);
    auto owner = (share++)->owners.begin();
    for (Slot& slot : reading.slots) {
      slot.target = *owner++;
      if (slot.target == nobody) continue;
      ++reading.members.at(slot.target).share;
      ++group.totals[slot.target];
    }
  }
}

void Groups::grant(const std::string& name, TopicKey topic, Reading& reading) {
  for (std::uint32_t partition = 0; partition < reading.slots.size(); ++partition) {
    Slot& slot = reading.slots[partition];
    if (slot.held || slot.target == nobody) continue;
    require(slot.positioned, "a partition is handed out only with a position");
    slot.generation = random_id();
    slot.holder = slot.target;
    slot.held = true;
    context_.catalog.save_slot(name, topic, partition, slot);
  }
}

void Groups::announce(Reading& reading) {
  reading.has_standby = false;
  for (auto& [client, interest] : reading.members) {
    wire::AssignmentT assignment{.subscription = interest.subscription};
    Told told;
    for (std::uint32_t partition = 0; partition < reading.slots.size(); ++partition) {
      const Slot& slot = reading.slots[partition];
      if (slot.held && slot.holder == client) {
        assignment.grants.emplace_back(slot.generation, slot.position, partition,
                                       slot.target != client);
        told.grants.emplace_back(slot.generation, slot.target != client);
      } else if (slot.target == client) {
        told.awaited = ++assignment.awaited;
      }
    }
    if (assignment.grants.empty()) {
      reading.has_standby = true;
      for (const Slot& slot : reading.slots) told.positions.push_back(slot.position);
      assignment.positions = told.positions;
    }
    if (interest.told == told) continue;
    interest.told = std::move(told);
    context_.rounds.push(client, wire::wrap(std::move(assignment)));
  }
}

}  // namespace runnel::broker
