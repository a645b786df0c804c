#include "broker/readers/group_holds.h"

namespace runnel::broker {

void GroupHolds::require_free(const std::string& group, ClientId client) const {
  const auto found = holds_.find(group);
  if (found == holds_.end() || found->second.client == client) return;
  throw make_error(ErrorCode::conflict,
                   "group {} is being read by {} Kafka consumers: stop them first", quote(group),
                   found->second.count);
}

void GroupHolds::set(ClientId client, const wire::HoldGroupT& request) {
  require_free(request.name, client);
  if (request.members > 0) positions_.check_room(request.name, 0);
  positions_.set_pinned(request.name, GroupPositions::Pin::hold, request.members > 0);
  if (request.members == 0) {
    holds_.erase(request.name);
    return;
  }
  Hold& hold = holds_[request.name];
  hold.client = client;
  hold.count = request.members;
  hold.owners.clear();
  for (const auto& share : request.shares) {
    for (const std::int32_t partition : share->partitions)
      hold.owners[{share->topic, partition}] = share->member;
  }
  auto before = std::exchange(hold.listed, {});
  for (const auto& member : request.listed) {
    if (hold.listed.insert(before.extract(member->id)).inserted) continue;
    const Timestamp now = context_.loop.wall_time();
    member->connected_at_ns = now.time_since_epoch().count();
    hold.listed.try_emplace(member->id, Member{*member, now});
  }
}

void GroupHolds::note_commit(const wire::StorePositionsT& request) {
  const auto hold = holds_.find(request.group);
  if (hold == holds_.end()) return;
  const auto member = hold->second.listed.find(request.member);
  if (member == hold->second.listed.end()) return;
  member->second.last_commit = context_.loop.wall_time();
}

void GroupHolds::describe(wire::GroupT& group) const {
  const auto found = holds_.find(group.name);
  if (found == holds_.end()) return;
  const Hold& hold = found->second;
  group.members += hold.count;
  for (const auto& [id, member] : hold.listed) {
    wire::MemberT& entry = *group.readers.emplace_back(std::make_unique<wire::MemberT>());
    entry.client = std::make_unique<wire::ClientStateT>(member.client);
    entry.last_ack_ns = member.last_commit.time_since_epoch().count();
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
    positions_.set_pinned(hold->first, GroupPositions::Pin::hold, false);
    holds_.erase(hold);
  }
}

}  // namespace runnel::broker
