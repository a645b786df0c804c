#include "broker/readers/group_holds.h"

#include <algorithm>

#include "stream/base/names.h"

namespace runnel::broker {

GroupHolds::GroupHolds(Context& context, Topics& topics, GroupPositions& positions,
                       GroupAttendance& attendance)
    : context_{context}, topics_{topics}, positions_{positions}, attendance_{attendance} {
  topics_.on({TopicChange::created}, [this](const Topic& topic) {
    for (const auto& [group, hold] : holds_) {
      if (hold.interests.contains(topic.name)) settle(group);
    }
  });
}

std::map<TopicKey, bool> GroupHolds::topics_in(const Interests& interests) {
  std::map<TopicKey, bool> read;
  for (const auto& [name, interest] : interests) {
    // A member can subscribe to any name, and must not hold back what it may not read.
    const User* const user = context_.users.find(interest.user);
    if (user == nullptr || !topics_.exists(name) || !user->may(Right::read, On::topic, name))
      continue;
    bool& from_start = read[topics_.named(name).key];
    from_start = from_start || interest.from_start;
  }
  return read;
}

void GroupHolds::check_room(const std::string& group, const Interests& interests) {
  std::size_t more = 0;
  for (const auto& [key, from_start] : topics_in(interests)) {
    if (positions_.find(group, key) == nullptr) more += topics_.at(key).partitions();
  }
  positions_.check_room(group, more);
}

void GroupHolds::set(ClientId client, const wire::HoldGroupT& request) {
  // A gateway may say that it has no members after others have taken the group.
  if (request.members > 0 || holds_.contains(request.name))
    positions_.require_open_to(request.name, Party::gateway, client);
  Interests interests;
  for (const auto& interest : request.interests) interests.emplace(interest->topic, *interest);
  if (request.members > 0) {
    check_room(request.name, interests);
    positions_.set_owner(request.name, Party::gateway, client);
    positions_.set_readers(request.name, request.members);
  }
  Hold& hold = holds_[request.name];
  hold.interests = std::move(interests);
  hold.owners.clear();
  for (const auto& share : request.shares) {
    for (const std::int32_t partition : share->partitions)
      hold.owners[{share->topic, partition}] = share->member;
  }
  list_members(hold, request);
  if (request.members > 0) {
    take_attendance(request);
  } else {
    release(request.name);
  }
  settle(request.name);
}

void GroupHolds::release(const std::string& group) {
  if (positions_.owner_of(group).party == Party::gateway) {
    positions_.set_readers(group, 0);
    positions_.set_owner(group, Party::members);
  }
  holds_.erase(holds_.find(group));
}

void GroupHolds::list_members(Hold& hold, const wire::HoldGroupT& request) {
  auto before = std::exchange(hold.listed, {});
  for (const auto& member : request.listed) {
    if (hold.listed.insert(before.extract(member->id)).inserted) continue;
    member->connected_at_ns = context_.loop.wall_time().time_since_epoch().count();
    hold.listed.try_emplace(member->id, *member);
  }
  for (const auto& [id, member] : before) {
    if (request.may_return) {
      attendance_.note_absence(request.name, ClientId{id});
    } else {
      attendance_.forget(request.name, ClientId{id});
    }
  }
}

// A Kafka consumer gets a new id when it joins anew. If it has not shown its former one, it is
// taken for an absent member with the same user, host and name.
void GroupHolds::take_attendance(const wire::HoldGroupT& request) {
  std::vector<StoredMember> strangers;
  for (std::size_t index = 0; index < request.listed.size(); ++index) {
    const wire::ClientStateT& client = *request.listed[index];
    StoredMember member{ClientId{client.id}, std::chrono::milliseconds{request.patience_ms},
                        fmt::format("{} {} {}", client.user, client.host, client.name)};
    const ClientId former{index < request.formers.size() ? request.formers[index] : 0};
    if (!attendance_.come_back(request.name, member, former))
      strangers.push_back(std::move(member));
  }
  auto absent = attendance_.absent_from(request.name);
  for (const StoredMember& member : strangers) {
    const auto [alike, end] = absent.equal_range(member.likeness);
    if (alike != end) {
      attendance_.come_back(request.name, member, absent.extract(alike).mapped());
    } else if (!request.is_joining) {
      // A stranger is not noted during a rebalance, since the member that it was may still be
      // listed.
      attendance_.arrive(request.name, member);
    }
  }
}

void GroupHolds::settle(const std::string& group) {
  const auto hold = holds_.find(group);
  const auto read =
      hold == holds_.end() ? std::map<TopicKey, bool>{} : topics_in(hold->second.interests);
  for (const auto& [key, from_start] : read) {
    const Topic& topic = topics_.at(key);
    if (positions_.find(group, key) != nullptr || positions_.has_room(topic))
      positions_.await(group, topic, from_start);
  }
  const auto found = positions_.all().find(group);
  if (found == positions_.all().end() || !attendance_.absent_from(group).empty()) return;
  std::vector<TopicKey> unread;
  for (const auto& [key, positions] : found->second.topics) {
    if (!read.contains(key) && std::ranges::none_of(positions, &StoredPosition::positioned))
      unread.push_back(key);
  }
  for (const TopicKey key : unread) positions_.forget(group, key);
}

void GroupHolds::store(ClientId client, const wire::StorePositionsT& request) {
  positions_.require_open_to(request.group, Party::gateway, client);
  std::vector<Move> moves;
  std::vector<std::pair<const Topic*, std::uint32_t>> cleared;
  for (const auto& position : request.positions) {
    Topic& topic = topics_.at(TopicKey{position->topic});
    check_partition(topic.name, position->partition, topic.partitions());
    if (position->forget) {
      cleared.emplace_back(&topic, position->partition);
    } else {
      moves.push_back({.topic = topic,
                       .partition = position->partition,
                       .to = position->offset,
                       .by = Party::gateway,
                       .client = client,
                       .note = position->note});
    }
  }
  if (positions_.move_all(request.group, moves, Sync::before_telling).is_new)
    attendance_.note_ack(request.group, ClientId{request.member});
  for (const auto& [topic, partition] : cleared) positions_.clear(request.group, *topic, partition);
  if (!cleared.empty()) settle(request.group);
}

void GroupHolds::describe(wire::GroupT& group) const {
  const auto found = holds_.find(group.name);
  if (found == holds_.end()) return;
  const Hold& hold = found->second;
  group.members += positions_.owner_of(group.name).readers;
  for (const auto& [id, member] : hold.listed) {
    wire::MemberT& entry = *group.readers.emplace_back(std::make_unique<wire::MemberT>());
    entry.client = std::make_unique<wire::ClientStateT>(member);
    const std::optional<Timestamp> last_ack = attendance_.last_ack(group.name, ClientId{id});
    entry.last_ack_ns = last_ack ? last_ack->time_since_epoch().count() : member.connected_at_ns;
  }
  for (const auto& topic : group.topics) {
    for (std::uint32_t partition = 0; partition < topic->owners.size(); ++partition) {
      const auto owner = hold.owners.find({topic->name, partition});
      if (owner != hold.owners.end()) topic->owners[partition] = owner->second;
    }
  }
}

void GroupHolds::client_gone(ClientId client) {
  for (auto next = holds_.begin(); next != holds_.end();) {
    const auto hold = next++;
    if (positions_.owner_of(hold->first).client != client) continue;
    for (const auto& [id, member] : hold->second.listed)
      attendance_.note_absence(hold->first, ClientId{id});
    release(hold->first);
  }
}

}  // namespace runnel::broker
