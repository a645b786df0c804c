#include "broker/readers/group_holds.h"

#include <algorithm>

namespace runnel::broker {

void GroupHolds::require_free(const std::string& group, ClientId client) const {
  const auto found = holds_.find(group);
  if (found == holds_.end() || found->second.client == client) return;
  throw make_error(ErrorCode::conflict,
                   "group {} is being read by {} Kafka consumers: stop them first", quote(group),
                   found->second.count);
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
  require_free(request.name, client);
  Interests interests;
  for (const auto& interest : request.interests) interests.emplace(interest->topic, *interest);
  if (request.members > 0) check_room(request.name, interests);
  positions_.set_pinned(request.name, GroupPositions::Pin::hold, request.members > 0);
  Hold& hold = holds_[request.name];
  hold.client = client;
  hold.count = request.members;
  hold.interests = std::move(interests);
  hold.owners.clear();
  for (const auto& share : request.shares) {
    for (const std::int32_t partition : share->partitions)
      hold.owners[{share->topic, partition}] = share->member;
  }
  list_members(hold, request);
  request.members > 0 ? take_attendance(request) : void(holds_.erase(request.name));
  settle(request.name);
}

void GroupHolds::list_members(Hold& hold, const wire::HoldGroupT& request) {
  auto before = std::exchange(hold.listed, {});
  for (const auto& member : request.listed) {
    if (hold.listed.insert(before.extract(member->id)).inserted) continue;
    member->connected_at_ns = context_.loop.wall_time().time_since_epoch().count();
    hold.listed.try_emplace(member->id, *member);
  }
  for (const auto& [id, member] : before) {
    request.may_return ? attendance_.note_absence(request.name, ClientId{id})
                       : attendance_.forget(request.name, ClientId{id});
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
      // Until the rebalance has ended, the member that it was may still be listed.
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
  for (const TopicKey key : unread) {
    positions_.forget(group, key);
    released_(topics_.at(key));
  }
}

void GroupHolds::topic_created(const Topic& topic) {
  for (const auto& [group, hold] : holds_) {
    if (hold.interests.contains(topic.name)) settle(group);
  }
}

void GroupHolds::store(const wire::StorePositionsT& request) {
  if (positions_.store(request)) attendance_.note_ack(request.group, ClientId{request.member});
  if (std::ranges::any_of(request.positions, [](const auto& position) { return position->forget; }))
    settle(request.group);
}

void GroupHolds::describe(wire::GroupT& group) const {
  const auto found = holds_.find(group.name);
  if (found == holds_.end()) return;
  const Hold& hold = found->second;
  group.members += hold.count;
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
    if (hold->second.client != client) continue;
    for (const auto& [id, member] : hold->second.listed)
      attendance_.note_absence(hold->first, ClientId{id});
    positions_.set_pinned(hold->first, GroupPositions::Pin::hold, false);
    holds_.erase(hold);
  }
}

}  // namespace runnel::broker
