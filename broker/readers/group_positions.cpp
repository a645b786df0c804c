#include "broker/readers/group_positions.h"

#include <algorithm>
#include <numeric>

#include "broker/common/limits.h"
#include "broker/log/commit_times.h"
#include "broker/log/holes.h"
#include "stream/base/names.h"

namespace runnel::broker {
namespace {

constexpr std::size_t groups_per_page = 10'000;

void advance(StoredPosition& stored, Offset to, Offset first_stored) {
  const Offset passed_deleted = std::min(to, first_stored);
  if (passed_deleted > stored.position) {
    rare_path<"groups: retention overtakes one">();
    stored.missed += passed_deleted - stored.position;
  }
  stored.position = to;
}

// Nobody knows where a group with no position will begin, so it is not behind.
Offset first_unread(const Topic& topic, std::uint32_t partition, const StoredPosition& stored) {
  return stored.positioned ? std::max(stored.position, topic.first_offset(partition))
                           : topic.head.ends[partition];
}

bool can_miss(const StoredPosition& stored) { return stored.positioned || stored.awaited; }

}  // namespace

GroupPositions::GroupPositions(Context& context, Topics& topics)
    : context_{context}, topics_{topics} {
  table_.scan([&](const std::string& group, TopicKey topic, std::uint32_t partition,
                  const StoredPosition& stored) {
    find_or_add(group, topics_.at(topic)).at(partition) = stored;
  });
}

void GroupPositions::check_room(const std::string& group, std::size_t more) const {
  check_name("group", group);
  if (!groups_.contains(group))
    limits::check("groups", groups_.size() + 1, context_.config.max_groups);
  limits::check("group positions", count_ + more, limits::group_positions);
}

void GroupPositions::check_room(const std::string& group, const Topic& topic) const {
  const auto found = groups_.find(group);
  const bool reads_it = found != groups_.end() && found->second.topics.contains(topic.key);
  check_room(group, reads_it ? 0 : topic.partitions());
}

bool GroupPositions::has_room(const Topic& topic) const {
  return count_ + topic.partitions() <= limits::group_positions;
}

void GroupPositions::check_growth(const Topic& topic, std::uint32_t added) const {
  const std::size_t readers = std::ranges::count_if(
      groups_, [&](const auto& group) { return group.second.topics.contains(topic.key); });
  limits::check("group positions", count_ + readers * added, limits::group_positions);
}

void GroupPositions::topic_grown(const Topic& topic, std::uint32_t before) {
  std::vector<std::uint32_t> added(topic.partitions() - before);
  std::iota(added.begin(), added.end(), before);
  for (const auto& [name, group] : groups_) {
    if (group.topics.contains(topic.key)) place(name, topic, added, topic.floor.ends);
  }
}

std::vector<StoredPosition>* GroupPositions::find(const std::string& group, TopicKey topic) {
  const auto found = groups_.find(group);
  if (found == groups_.end()) return nullptr;
  const auto positions = found->second.topics.find(topic);
  return positions == found->second.topics.end() ? nullptr : &positions->second;
}

std::vector<StoredPosition>& GroupPositions::find_or_add(const std::string& group,
                                                         const Topic& topic) {
  std::vector<StoredPosition>& positions = groups_[group].topics[topic.key];
  count_ += topic.partitions() - positions.size();
  positions.resize(topic.partitions());
  return positions;
}

bool GroupPositions::is_placed(const std::string& group, const Topic& topic,
                               const std::vector<std::uint32_t>& partitions) {
  const std::vector<StoredPosition>* const positions = find(group, topic.key);
  return positions != nullptr && std::ranges::all_of(partitions, [&](std::uint32_t partition) {
           return (*positions)[partition].positioned;
         });
}

void GroupPositions::place(const std::string& group, const Topic& topic,
                           const std::vector<std::uint32_t>& partitions,
                           const std::vector<Offset>& offsets) {
  std::vector<StoredPosition>& positions = find_or_add(group, topic);
  for (const std::uint32_t partition : partitions) {
    positions[partition] = {.position = offsets[partition], .positioned = true};
    save(group, topic.key, partition);
  }
}

void GroupPositions::reset(const wire::ResetGroupT& request, bool as_progress) {
  std::vector<std::vector<Offset>> offsets;
  for (const auto& target : request.targets) {
    const Topic& topic = topics_.at(TopicKey{target->topic});
    check_room(request.name, topic);
    offsets.push_back(locate(context_, topic, *target).offsets);
  }
  for (std::size_t index = 0; index < offsets.size(); ++index) {
    const Topic& topic = topics_.at(TopicKey{request.targets[index]->topic});
    const std::vector<std::uint32_t> chosen = chosen_partitions(topic, *request.targets[index]);
    if (as_progress && is_placed(request.name, topic, chosen)) {
      for (const std::uint32_t partition : chosen)
        move(request.name, topic, partition, offsets[index][partition]);
      context_.catalog.require(Sync::with_commit);
    } else {
      place(request.name, topic, chosen, offsets[index]);
    }
  }
}

SyncPoint GroupPositions::move(const std::string& group, const Topic& topic,
                               std::uint32_t partition, Offset to) {
  StoredPosition& stored = find(group, topic.key)->at(partition);
  advance(stored, to, topic.first_offset(partition));
  return table_.save_position(group, topic.key, partition, stored);
}

void GroupPositions::await(const std::string& group, const Topic& topic, bool from_start) {
  std::vector<StoredPosition>& positions = find_or_add(group, topic);
  for (std::uint32_t partition = 0; partition < positions.size(); ++partition) {
    StoredPosition& stored = positions[partition];
    const Offset first = from_start ? topic.first_offset(partition) : topic.head.ends[partition];
    if (stored.positioned || (stored.awaited && stored.position <= first)) continue;
    stored.awaited = true;
    stored.position = first;
    save(group, topic.key, partition);
  }
}

bool GroupPositions::store(const wire::StorePositionsT& request) {
  std::set<const Topic*> added;
  std::size_t more = 0;
  for (const auto& position : request.positions) {
    const Topic& topic = topics_.at(TopicKey{position->topic});
    check_partition(topic.name, position->partition, topic.partitions());
    limits::check("bytes in a note", position->note.size(), limits::note_bytes);
    if (find(request.group, topic.key) == nullptr && added.insert(&topic).second)
      more += topic.partitions();
  }
  check_room(request.group, more);
  bool has_moved = false;
  for (const auto& position : request.positions)
    has_moved = store(request.group, *position) || has_moved;
  return has_moved;
}

bool GroupPositions::store(const std::string& group, const wire::PositionT& position) {
  const Topic& topic = topics_.at(TopicKey{position.topic});
  const std::uint32_t partition = position.partition;
  std::vector<StoredPosition>& positions = find_or_add(group, topic);
  StoredPosition& stored = positions[partition];
  const Offset to = std::min(position.offset, topic.head.ends[partition]);
  const bool moves = !position.forget && (!stored.positioned || stored.position != to);
  // Idle members send the same every few seconds.
  if (!position.forget && !moves &&
      table_.position_note(group, topic.key, partition) == position.note)
    return false;
  if (can_miss(stored)) advance(stored, to, topic.first_offset(partition));
  stored = position.forget
               ? StoredPosition{}
               : StoredPosition{.position = to, .positioned = true, .missed = stored.missed};
  table_.save_noted_position(group, topic.key, partition, stored, position.note);
  if (position.forget && std::ranges::none_of(positions, can_miss)) forget(group, topic.key);
  return moves;
}

void GroupPositions::save(const std::string& group, TopicKey topic, std::uint32_t partition) {
  table_.save_holder(group, topic, partition, find(group, topic)->at(partition));
}

void GroupPositions::set_pinned(const std::string& group, Pin pin, bool pinned) {
  groups_[group].pins[raw(pin)] = pinned;
  drop(groups_.find(group), TopicKey{});
}

GroupPositions::Groups::iterator GroupPositions::drop(Groups::iterator group, TopicKey topic) {
  auto& [topics, pins] = group->second;
  if (const auto removed = topics.extract(topic)) count_ -= removed.mapped().size();
  return topics.empty() && pins.none() ? groups_.erase(group) : std::next(group);
}

void GroupPositions::forget(const std::string& group, TopicKey topic) {
  if (find(group, topic) == nullptr) return;
  drop(groups_.find(group), topic);
  table_.delete_positions(group, topic);
}

void GroupPositions::forget_group(const std::string& group) {
  const auto removed = groups_.extract(group);
  if (!removed) return;
  for (const auto& [topic, positions] : removed.mapped().topics) count_ -= positions.size();
  table_.delete_group(group);
}

void GroupPositions::forget_topic(TopicKey topic) {
  for (auto next = groups_.begin(); next != groups_.end();) next = drop(next, topic);
}

std::uint64_t GroupPositions::lag_of(const Group& group, const User& user) const {
  std::uint64_t lag = 0;
  for (const auto& [key, positions] : group.topics) {
    const Topic& topic = topics_.at(key);
    if (!user.sees(On::topic, topic.name)) continue;
    for (std::uint32_t partition = 0; partition < positions.size(); ++partition)
      lag += topic.head.ends[partition] - first_unread(topic, partition, positions[partition]);
  }
  return lag;
}

wire::GroupPageT GroupPositions::page(const wire::ListGroupsT& request, const User& user) const {
  std::vector<std::pair<std::uint64_t, const std::string*>> found;
  for (auto next = groups_.upper_bound(request.after);
       next != groups_.end() && (request.worst > 0 || found.size() < groups_per_page); ++next) {
    const auto& [name, group] = *next;
    if (!user.sees(On::group, name) || !mentions(name, request.containing)) continue;
    // A queue's group says no more than its queue does.
    if (request.worst > 0 && name.starts_with(queue_prefix)) continue;
    found.emplace_back(request.worst > 0 ? lag_of(group, user) : 0, &name);
  }
  wire::GroupPageT page;
  page.count = found.size();
  std::ranges::sort(found, [](const auto& left, const auto& right) {
    return std::tie(right.first, *left.second) < std::tie(left.first, *right.second);
  });
  if (request.worst > 0)
    found.resize(std::min({found.size(), std::size_t{request.worst}, groups_per_page}));
  for (const auto& [lag, name] : found) page.names.push_back(*name);
  return page;
}

std::vector<std::int64_t> GroupPositions::waiting_since(const Topic& topic,
                                                        std::vector<StoredPosition>& positions) {
  std::vector<std::int64_t> times(positions.size());
  CommitTimes commits{context_, topic};
  for (std::uint32_t partition = 0; partition < positions.size(); ++partition) {
    StoredPosition& stored = positions[partition];
    const Offset first = first_unread(topic, partition, stored);
    if (first >= topic.head.ends[partition]) continue;
    // An offset that had no record after it may have one by now.
    if (std::exchange(stored.dated_offset, first) != first || stored.dated == Timestamp{})
      stored.dated = commits.of(partition, first);
    times[partition] = stored.dated.time_since_epoch().count();
  }
  return times;
}

wire::GroupT GroupPositions::describe(const wire::DescribeGroupT& request, const User& user) {
  const std::string& name = request.name;
  const auto found = groups_.find(name);
  if (found == groups_.end())
    throw make_error(ErrorCode::unknown_group, "there is no group {}", quote(name));
  wire::GroupT group;
  group.name = name;
  // A page is small, since dating its positions holds up commits.
  constexpr std::size_t partitions_per_page = 2000;
  std::size_t partitions = 0;
  auto& topics = found->second.topics;
  for (auto next = topics.lower_bound(TopicKey{request.first}); next != topics.end(); ++next) {
    auto& [key, positions] = *next;
    if (request.alone && raw(key) != request.first) break;
    if (partitions >= partitions_per_page) {
      group.next = raw(key);
      break;
    }
    const Topic& topic = topics_.at(key);
    if (!user.sees(On::topic, topic.name)) continue;
    partitions += positions.size();
    wire::GroupTopicT& entry = *group.topics.emplace_back(std::make_unique<wire::GroupTopicT>(
        wire::GroupTopicT{.name = topic.name,
                          .first_offsets = topic.first_offsets(),
                          .end_offsets = topic.head.ends}));
    if (request.with_times) entry.waiting_since_ns = waiting_since(topic, positions);
    std::vector<Offset> unread;
    for (const StoredPosition& stored : positions) {
      const auto partition = static_cast<std::uint32_t>(entry.positions.size());
      const Offset floor = topic.first_offset(partition);
      entry.positioned.push_back(stored.positioned);
      if (request.with_notes) entry.notes.push_back(table_.position_note(name, key, partition));
      entry.missed.push_back(stored.missed +
                             (can_miss(stored) ? floor - std::min(floor, stored.position) : 0));
      entry.positions.push_back(stored.positioned ? stored.position : 0);
      entry.owners.push_back(raw(stored.held ? stored.holder : nobody));
      unread.push_back(first_unread(topic, partition, stored));
    }
    entry.holes = holes_between(context_, topic, std::move(unread), topic.head.ends);
  }
  return group;
}

std::vector<Offset> GroupPositions::lowest(const Topic& topic) const {
  std::vector<Offset> lowest;
  for (const auto& [name, group] : groups_) {
    const auto found = group.topics.find(topic.key);
    if (found == group.topics.end()) continue;
    if (lowest.empty()) lowest = topic.head.ends;
    for (std::size_t partition = 0; partition < lowest.size(); ++partition) {
      const StoredPosition& stored = found->second[partition];
      lowest[partition] = stored.positioned ? std::min(lowest[partition], stored.position) : 0;
    }
  }
  return lowest;
}

// What a group has missed is counted as the offsets that it passes below the first stored one. So
// the holes among those are taken off now, while they can still be seen, and the count may wrap
// until then.
void GroupPositions::count_missed(const Topic& topic, std::span<const Offset> new_firsts) {
  // Counting holes ends the catalog's transaction, so nothing is saved until all are counted.
  struct Overtaken {
    const std::string& name;
    std::vector<StoredPosition>& positions;
    std::vector<std::uint64_t> holes;
  };
  std::vector<Overtaken> overtaken;
  for (auto& [name, group] : groups_) {
    const auto found = group.topics.find(topic.key);
    if (found == group.topics.end()) continue;
    std::vector<Offset> firsts{new_firsts.begin(), new_firsts.end()};
    for (std::uint32_t partition = 0; partition < firsts.size(); ++partition) {
      if (const StoredPosition& stored = found->second[partition]; can_miss(stored))
        firsts[partition] = std::max(stored.position, topic.first_offset(partition));
    }
    overtaken.push_back(
        {name, found->second, holes_between(context_, topic, std::move(firsts), new_firsts)});
  }
  for (const auto& [name, positions, holes] : overtaken) {
    std::uint64_t missed = 0;
    for (std::uint32_t partition = 0; partition < positions.size(); ++partition) {
      StoredPosition& stored = positions[partition];
      stored.missed -= holes[partition];
      if (holes[partition] > 0) table_.save_position(name, topic.key, partition, stored);
      // A group is logged once for each time that it falls behind, or one that has stopped would
      // fill the log.
      if (can_miss(stored) && stored.position >= topic.first_offset(partition) &&
          stored.position < new_firsts[partition])
        missed += new_firsts[partition] - stored.position - holes[partition];
    }
    if (missed == 0) continue;
    log(LogLevel::warning, "group {} has missed {} records of topic {}: they were deleted unacked",
        quote(name), missed, quote(topic.name));
  }
}

}  // namespace runnel::broker
