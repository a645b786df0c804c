// The part of Groups for named subscribers: groups of one member, whose patterns are stored too.
#include "broker/groups.h"
#include "broker/limits.h"
#include "broker/seek.h"
#include "stream/names.h"

namespace runnel::broker {

void Groups::require_unclaimed(const std::string& name, ClientId client) const {
  const auto found = groups_.find(name);
  if (found == groups_.end() || found->second.subscriber == client) return;
  if (found->second.subscriber != nobody || !found->second.patterns.empty()) {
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
  if (group.subscriber == nobody && group.patterns.empty() && !group.topics.empty())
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

// The positions are stored with the pattern, so that any topic that has none is a later one.
void Groups::add_pattern(ClientId client, const wire::AddPatternT& request) {
  const std::string& name = claim_of(client);
  check_pattern(request.pattern);
  Group& group = groups_.at(name);
  if (group.patterns.contains(request.pattern)) return;
  limits::check("patterns for one reader", group.patterns.size() + 1, limits::patterns_per_reader);
  limits::check("stored patterns", stored_patterns_ + 1, limits::stored_patterns);
  std::vector<std::pair<const Topic*, std::vector<Offset>>> starts;
  std::size_t slots = slots_;
  for (const auto& [key, topic] : topics_.all()) {
    if (group.topics.contains(key) || !topic_matches(request.pattern, topic.name)) continue;
    limits::check("group positions", slots += topic.partitions(), limits::group_positions);
    const wire::LocateT start{.origin = request.origin, .value = request.value};
    starts.emplace_back(&topic, locate(context_.catalog, topic, start).offsets);
  }
  for (const auto& [topic, offsets] : starts) place(name, *topic, offsets);
  group.patterns.insert(request.pattern);
  ++stored_patterns_;
  context_.catalog.add_pattern(name, request.pattern);
}

void Groups::remove_pattern(ClientId client, const std::string& pattern) {
  const std::string& name = claim_of(client);
  Group& group = groups_.at(name);
  if (group.patterns.erase(pattern) == 0) return;
  --stored_patterns_;
  context_.catalog.remove_pattern(name, pattern);
  std::erase_if(group.topics, [&](const auto& entry) {
    const auto& [key, reading] = entry;
    const std::string& topic = topics_.at(key).name;
    if (!topic_matches(pattern, topic) || any_matches(group.patterns, topic)) return false;
    memberships_.erase({client, key});
    slots_ -= reading.slots.size();
    context_.catalog.delete_slots(name, key);
    return true;
  });
}

// With a position from the start, the topic counts in the subscriber's lag and in retention.
void Groups::topic_created(const Topic& topic) {
  if (stored_patterns_ == 0) return;
  for (const auto& [name, group] : groups_) {
    if (slots_ + topic.partitions() <= limits::group_positions &&
        any_matches(group.patterns, topic.name)) {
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
