#include "broker/readers/group_positions.h"

#include <algorithm>
#include <numeric>

#include "broker/common/limits.h"
#include "broker/log/commit_times.h"
#include "broker/log/holes.h"
#include "broker/log/seek.h"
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
  topics_.on({TopicChange::deleting}, [this](const Topic& topic) { forget_topic(topic); });
}

GroupOwner GroupPositions::owner_of(const std::string& group) const {
  const auto found = groups_.find(group);
  return found == groups_.end() ? GroupOwner{} : found->second.owner;
}

void GroupPositions::set_owner(const std::string& group, Party party, ClientId client) {
  const auto entry = groups_.try_emplace(group).first;
  entry->second.owner.party = party;
  entry->second.owner.client = client;
  drop_if_unused(entry);
}

void GroupPositions::set_readers(const std::string& group, std::size_t readers) {
  const auto entry = groups_.try_emplace(group).first;
  entry->second.owner.readers = static_cast<std::uint32_t>(readers);
  drop_if_unused(entry);
}

void GroupPositions::set_has_patterns(const std::string& group, bool has_patterns) {
  const auto entry = groups_.try_emplace(group).first;
  entry->second.has_patterns = has_patterns;
  drop_if_unused(entry);
}

// A member is fenced by its generation and not by the group's owner, because it may ack on a new
// connection before it has joined again.
void GroupPositions::check(const std::string& group, const Move& move) {
  const Topic& topic = move.topic;
  check_partition(topic.name, move.partition, topic.partitions());
  if (move.by != Party::members) {
    require_open_to(group, move.by, move.client);
    limits::check("bytes in a note", move.note.size(), limits::note_bytes);
    return;
  }
  const std::vector<StoredPosition>* const positions = find(group, topic.key);
  const StoredPosition stored =
      positions != nullptr ? positions->at(move.partition) : StoredPosition{};
  const bool is_current = stored.positioned && stored.generation == move.generation;
  if (move.may_repeat && is_current && stored.position == move.to) return;
  check_offset(topic, move.partition, move.to);
  if (!is_current || !stored.held) {
    rare_path<"groups: an evicted member's position is refused">();
    throw make_error(ErrorCode::evicted,
                     "this member of group {} no longer holds partition {} of topic {}",
                     quote(group), move.partition, quote(topic.name));
  }
  if (move.from && stored.position != *move.from) {
    throw make_error(
        ErrorCode::conflict,
        "group {} is at offset {} of partition {} of topic {}, and the commit starts from {}",
        quote(group), stored.position, move.partition, quote(topic.name), *move.from);
  }
}

GroupPositions::Moved GroupPositions::apply(const std::string& group, const Move& move, Sync sync) {
  Topic& topic = move.topic;
  const std::uint32_t partition = move.partition;
  StoredPosition& stored = find_or_add(group, topic)[partition];
  const Offset to = std::min(move.to, topic.head.ends[partition]);
  Moved moved{.is_new = !stored.positioned || stored.position != to};
  if (move.by == Party::administrator) stored = {};
  if (can_miss(stored)) advance(stored, to, topic.first_offset(partition));
  if (move.by == Party::members) {
    moved.point = table_.save_progress(sync, group, topic.key, partition, stored);
  } else {
    const PositionNote note{std::string{move.note}, move.to - to};
    // Kafka's idle members send the same position every few seconds.
    if (stored.positioned && !moved.is_new && table_.note(group, topic.key, partition) == note)
      return {context_.catalog.last(sync)};
    stored = {.position = to, .positioned = true, .missed = stored.missed};
    moved.point = table_.save(sync, group, topic.key, partition, stored, note);
  }
  topics_.publish(TopicChange::positions_moved, topic);
  return moved;
}

GroupPositions::Moved GroupPositions::move_all(const std::string& group,
                                               std::span<const Move> moves, Sync sync) {
  std::set<TopicKey> added;
  std::size_t more = 0;
  for (const Move& move : moves) {
    check(group, move);
    if (find(group, move.topic.key) == nullptr && added.insert(move.topic.key).second)
      more += move.topic.partitions();
  }
  check_room(group, more);
  Moved all;
  for (const Move& move : moves) {
    const Moved one = apply(group, move, sync);
    all = {std::max(all.point, one.point), all.is_new || one.is_new};
  }
  return all;
}

SyncPoint GroupPositions::move_for_broker(const Topic& topic, Offset to, Sync sync) {
  const Move move{.topic = *topics_.find(topic.key), .to = to, .by = Party::broker};
  const SyncPoint point = move_all(topic.name, {&move, 1}, sync).point;
  set_owner(topic.name, Party::broker);
  return point;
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
  Topic& placed = *topics_.find(topic.key);
  for (const std::uint32_t partition : partitions)
    apply(group, {placed, partition, offsets[partition], Party::administrator}, Sync::with_commit);
}

void GroupPositions::reset(const wire::ResetGroupT& request) {
  require_open_to(request.name, Party::administrator);
  std::vector<Move> moves;
  for (const auto& target : request.targets) {
    Topic& topic = topics_.at(TopicKey{target->topic});
    const std::vector<Offset> offsets = locate(context_, topic, *target).offsets;
    for (const std::uint32_t partition : chosen_partitions(topic, *target))
      moves.push_back({topic, partition, offsets[partition], Party::administrator});
  }
  move_all(request.name, moves, Sync::with_commit);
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

void GroupPositions::save(const std::string& group, TopicKey topic, std::uint32_t partition) {
  table_.save(Sync::with_commit, group, topic, partition, find(group, topic)->at(partition));
}

void GroupPositions::note_change(TopicKey topic) {
  topics_.publish(TopicChange::positions_moved, *topics_.find(topic));
}

void GroupPositions::clear(const std::string& group, const Topic& topic, std::uint32_t partition) {
  std::vector<StoredPosition>* const positions = find(group, topic.key);
  if (positions == nullptr) return;
  positions->at(partition) = {};
  table_.save(Sync::before_telling, group, topic.key, partition, {});
  if (std::ranges::none_of(*positions, can_miss)) forget(group, topic.key);
}

GroupPositions::Groups::iterator GroupPositions::drop(Groups::iterator group, TopicKey topic) {
  if (const auto removed = group->second.topics.extract(topic)) count_ -= removed.mapped().size();
  return drop_if_unused(group);
}

GroupPositions::Groups::iterator GroupPositions::drop_if_unused(Groups::iterator group) {
  const auto& [topics, owner, has_patterns] = group->second;
  return topics.empty() && owner.is_nobody() && !has_patterns ? groups_.erase(group)
                                                              : std::next(group);
}

void GroupPositions::forget(const std::string& group, TopicKey topic) {
  if (find(group, topic) == nullptr) return;
  drop(groups_.find(group), topic);
  table_.delete_positions(group, topic);
  note_change(topic);
}

void GroupPositions::forget_group(const std::string& group) {
  const auto removed = groups_.extract(group);
  if (!removed) return;
  table_.delete_group(group);
  for (const auto& [topic, positions] : removed.mapped().topics) {
    count_ -= positions.size();
    note_change(topic);
  }
}

// The topic takes its rows with it.
void GroupPositions::forget_topic(const Topic& topic) {
  if (owner_of(topic.name).party == Party::broker) set_owner(topic.name, Party::members);
  for (auto next = groups_.begin(); next != groups_.end();) next = drop(next, topic.key);
}

std::uint64_t GroupPositions::lag_of(const Group& group, const User& user) const {
  std::uint64_t lag = 0;
  for (const auto& [key, positions] : group.topics) {
    const Topic& topic = *topics_.find(key);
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
    // A queue's backlog is shown with the queue, so its group is not among the worst.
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
    // The time is looked up again if none was found before, since a record may have come since.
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
  // A page is small, since looking up the commit times of its positions holds up commits.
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
    const Topic& topic = *topics_.find(key);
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
      if (request.with_notes) {
        PositionNote note = table_.note(name, key, partition);
        entry.notes.push_back(std::move(note.text));
        entry.past_ends.push_back(note.past_end);
      }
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

// advance() counts as missed each deleted offset that a group passes, and some of those never had a
// record. They are subtracted now, while their flushes can still be read. The unsigned count may
// wrap until the group has passed them.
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
      if (holes[partition] > 0)
        table_.save_progress(Sync::background, name, topic.key, partition, stored);
      // A group is logged only at the moment when it falls behind. Otherwise one that has stopped
      // would fill the log.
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
