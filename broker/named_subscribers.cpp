// The part of Groups for stored patterns, and for named subscribers: groups of one member.
#include "broker/groups.h"
#include "broker/limits.h"
#include "broker/seek.h"
#include "stream/names.h"

namespace runnel::broker {

void Groups::require_unclaimed(const std::string& name, ClientId client) const {
  const auto found = groups_.find(name);
  if (found == groups_.end() || (client != nobody && found->second.subscriber == client)) return;
  if (found->second.is_named_subscriber()) {
    throw make_error(ErrorCode::conflict, "{} is a named subscriber's id, not a group to join",
                     quote(name));
  }
}

wire::PatternsT Groups::claim(const std::string& name, ClientId client) {
  check_name("subscriber", name);
  if (const auto held = claims_.find(client); held != claims_.end() && held->second != name)
    throw Error{ErrorCode::conflict, "a connection can be one subscriber only"};
  if (!groups_.contains(name))
    limits::check("groups", groups_.size() + 1, context_.config.max_groups);
  Group& group = groups_[name];
  if (group.subscriber != nobody && group.subscriber != client)
    throw make_error(ErrorCode::conflict, "subscriber {} is already connected", quote(name));
  if (!group.is_named_subscriber() && !group.is_unused())
    throw make_error(ErrorCode::conflict, "{} is a group's name: choose another id", quote(name));
  group.subscriber = client;
  claims_[client] = name;
  // After a restart its partitions would otherwise wait for a connection that is now refused.
  for (auto& [topic, reading] : group.topics) {
    for (const Slot& slot : reading.slots) {
      if (slot.held && slot.holder != client) drop_member(name, topic, slot.holder, false);
    }
  }
  return {.patterns = {group.patterns.begin(), group.patterns.end()}};
}

void Groups::release(ClientId client) {
  const auto claim = claims_.extract(client);
  if (!claim) return;
  Group& group = groups_.at(claim.mapped());
  group.subscriber = nobody;
  if (group.is_unused()) groups_.erase(claim.mapped());
}

const std::string& Groups::claim_of(ClientId client) const {
  const auto found = claims_.find(client);
  if (found == claims_.end())
    throw Error{ErrorCode::conflict, "another connection has taken this subscriber's id"};
  return found->second;
}

// A subscriber's positions are stored with the pattern, so that any topic that has none is a later
// one. A group's members choose their partitions, and so place it in those that exist as they join.
void Groups::add_pattern(ClientId client, const wire::AddPatternT& request) {
  const bool shared = !request.group.empty();
  const std::string& name = shared ? request.group : claim_of(client);
  check_pattern(request.pattern);
  check_name("group", name);
  if (shared) require_unclaimed(name, nobody);
  if (!groups_.contains(name))
    limits::check("groups", groups_.size() + 1, context_.config.max_groups);
  const Group none;
  const Group& group = groups_.contains(name) ? groups_.at(name) : none;
  if (group.patterns.contains(request.pattern)) return;
  limits::check("patterns for one reader", group.patterns.size() + 1, max_patterns_per_reader);
  limits::check("stored patterns", stored_patterns_ + 1, limits::stored_patterns);
  std::vector<std::pair<const Topic*, std::vector<Offset>>> starts;
  std::size_t slots = slots_;
  const auto plan_start = [&](const Topic& topic) {
    if (group.topics.contains(topic.key)) return true;
    limits::check("group positions", slots += topic.partitions(), limits::group_positions);
    const wire::LocateT start{.origin = request.origin, .value = request.value};
    starts.emplace_back(&topic, locate(context_, topic, start).offsets);
    return true;
  };
  if (!shared) topics_.for_each_match(request.pattern, "", plan_start);
  for (const auto& [topic, offsets] : starts) place(name, *topic, offsets);
  groups_[name].patterns.insert(request.pattern);
  groups_[name].shares_patterns = shared;
  ++stored_patterns_;
  context_.catalog.add_pattern(name, request.pattern, shared);
}

void Groups::remove_pattern(ClientId client, const std::string& pattern) {
  const std::string& name = claim_of(client);
  Group& group = groups_.at(name);
  if (group.patterns.erase(pattern) == 0) return;
  --stored_patterns_;
  context_.catalog.remove_pattern(name, pattern);
  topics_.for_each_match(pattern, "", [&](const Topic& topic) {
    if (group.topics.contains(topic.key) && !any_matches(group.patterns, topic.name)) {
      drop_reading(group, topic.key);
      context_.catalog.delete_slots(name, topic.key);
    }
    return true;
  });
}

// With a position from the start, the topic counts in the group's lag and in retention.
void Groups::topic_created(const Topic& topic) {
  if (stored_patterns_ == 0) return;
  for (const auto& [name, group] : groups_) {
    if (slots_ + topic.partitions() <= limits::group_positions &&
        any_matches(group.patterns, topic.name)) {
      rare_path<"groups: a stored pattern takes in a new topic">();
      place(name, topic, topic.head.ends);
    }
  }
}

void Groups::place(const std::string& name, const Topic& topic, const std::vector<Offset>& start) {
  Reading& reading = reading_of(name, topic);
  for (std::uint32_t partition = 0; partition < topic.partitions(); ++partition) {
    reading.slots[partition] = {.position = start[partition], .positioned = true};
    context_.catalog.save_slot(name, topic.key, partition, reading.slots[partition]);
  }
}

}  // namespace runnel::broker
