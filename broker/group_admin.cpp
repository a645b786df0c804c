// The part of Groups that administrators and retention use.
#include <algorithm>

#include "broker/groups.h"
#include "broker/seek.h"

namespace runnel::broker {
namespace {

constexpr std::size_t groups_per_page = 10'000;

}  // namespace

wire::GroupPageT Groups::page_after(const std::string& name) const {
  wire::GroupPageT page;
  for (auto next = groups_.upper_bound(name);
       next != groups_.end() && page.names.size() < groups_per_page; ++next) {
    page.names.push_back(next->first);
  }
  return page;
}

wire::GroupT Groups::describe(const std::string& name) const {
  const auto found = groups_.find(name);
  if (found == groups_.end())
    throw make_error(ErrorCode::unknown_group, "there is no group {}", quote(name));
  wire::GroupT group;
  group.name = name;
  group.members = count_members(name);
  for (const auto& [key, reading] : found->second.topics) {
    const Topic& topic = topics_.at(key);
    wire::GroupTopicT& entry = *group.topics.emplace_back(
        std::make_unique<wire::GroupTopicT>(wire::GroupTopicT{.name = topic.name,
                                                              .first_offsets = topic.floor.ends,
                                                              .end_offsets = topic.head.ends}));
    for (const Slot& slot : reading.slots) {
      const Offset floor = topic.floor.ends[entry.positions.size()];
      entry.missed.push_back(slot.missed +
                             (slot.positioned ? floor - std::min(floor, slot.position) : 0));
      entry.positions.push_back(slot.position);
      entry.owners.push_back(raw(slot.held ? slot.holder : nobody));
    }
  }
  return group;
}

// Once for each time that it falls behind, or one that has stopped would fill the log.
void Groups::warn_of_missed(const Topic& topic, const Mark& new_floor) const {
  for (const auto& [name, group] : groups_) {
    const auto reading = group.topics.find(topic.key);
    if (reading == group.topics.end()) continue;
    std::uint64_t missed = 0;
    for (std::size_t partition = 0; partition < new_floor.ends.size(); ++partition) {
      const Slot& slot = reading->second.slots[partition];
      if (slot.positioned && slot.position >= topic.floor.ends[partition])
        missed += new_floor.ends[partition] - std::min(new_floor.ends[partition], slot.position);
    }
    if (missed == 0) continue;
    log(LogLevel::warning, "group {} has missed {} records of topic {}: they were deleted unacked",
        quote(name), missed, quote(topic.name));
  }
}

std::uint32_t Groups::count_members(const std::string& name) const {
  std::set<ClientId> members;
  if (const auto found = groups_.find(name); found != groups_.end()) {
    if (found->second.subscriber != nobody) members.insert(found->second.subscriber);
    for (const auto& [topic, reading] : found->second.topics) {
      for (const auto& [client, interest] : reading.members) members.insert(client);
    }
  }
  return static_cast<std::uint32_t>(members.size());
}

void Groups::require_no_members(const std::string& name) const {
  if (const std::uint32_t members = count_members(name); members > 0) {
    throw make_error(ErrorCode::conflict,
                     "group {} is being read by {} of its members: stop them first", quote(name),
                     members);
  }
}

void Groups::reset(const wire::ResetGroupT& request) {
  require_no_members(request.name);
  std::vector<std::vector<Offset>> offsets;
  for (const auto& target : request.targets) {
    const Topic& topic = topics_.at(TopicKey{target->topic});
    check_join(request.name, topic);
    offsets.push_back(locate(context_, topic, *target).offsets);
  }
  for (std::size_t index = 0; index < offsets.size(); ++index) {
    const Topic& topic = topics_.at(TopicKey{request.targets[index]->topic});
    std::vector<Slot>& slots = reading_of(request.name, topic).slots;
    for (const std::uint32_t partition : chosen_partitions(topic, *request.targets[index])) {
      slots[partition] = {.position = offsets[index][partition], .positioned = true};
      context_.catalog.save_slot(request.name, topic.key, partition, slots[partition]);
    }
  }
}

void Groups::remove(const std::string& name) {
  require_no_members(name);
  const auto removed = groups_.extract(name);
  if (!removed) return;
  for (const auto& [topic, reading] : removed.mapped().topics) slots_ -= reading.slots.size();
  stored_patterns_ -= removed.mapped().patterns.size();
  context_.catalog.delete_group(name);
}

std::vector<Offset> Groups::lowest_positions(const Topic& topic) const {
  std::vector<Offset> lowest;
  for (const auto& [name, group] : groups_) {
    const auto reading = group.topics.find(topic.key);
    if (reading == group.topics.end()) continue;
    if (lowest.empty()) lowest = topic.head.ends;
    for (std::size_t partition = 0; partition < lowest.size(); ++partition) {
      lowest[partition] = std::min(lowest[partition], reading->second.slots[partition].position);
    }
  }
  return lowest;
}

}  // namespace runnel::broker
