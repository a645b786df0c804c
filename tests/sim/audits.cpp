#include "tests/sim/audits.h"

#include "tests/sim/atomic_actors.h"

namespace runnel::sim {

TopicInfo describe(World& world, const History& topic) {
  auto state =
      world.machine.request<wire::TopicStateT>(wire::DescribeTopicT{.name = topic.topic.info.name});
  if (!state || state.value().key != topic.topic.key)
    violate("topic {} was lost", topic.topic.info.name);
  return from_wire(state.value()).info;
}

std::vector<Offset> positions_of(World& world, const std::string& group, const History& topic) {
  auto described = world.machine.request<wire::GroupT>(wire::DescribeGroupT{.name = group});
  if (failed_with(described, ErrorCode::unknown_group)) return {};
  for (const auto& entry : described.value().topics) {
    if (entry->name == topic.topic.info.name) return entry->positions;
  }
  return {};
}

std::size_t audit_topic(World& world, History& topic, bool at_rest) {
  const History::Promised before = topic.promised();
  const std::uint64_t bytes_before = topic.may_shrink ? describe(world, topic).bytes : 0;
  const auto reader = read_to_the_end(world, topic);
  if (!reader->ended()) violate("an audit failed: {}", reader->errors.at(0).what());
  const TopicInfo after = describe(world, topic);
  topic.audit(before, reader->values, after);
  const bool has_changed = !at_rest || (topic.may_shrink && after.bytes != bytes_before);
  // A flush stays until all of its records are deleted.
  const bool hides_some = topic.has_starts && after.bytes > reader->batch_bytes;
  expect(has_changed || hides_some || after.bytes == reader->batch_bytes,
         "topic {} counts {} bytes, and has {}", after.name, after.bytes, reader->batch_bytes);
  expect(has_changed || topic.has_starts || after.records() == reader->values.size(),
         "topic {} counts {} records, and has {}", after.name, after.records(),
         reader->values.size());
  return reader->values.size();
}

void audit_event_window(World& world, const History& topic) {
  const Timestamp first{std::chrono::years{60} + up_to(world.machine.scheduler.now() + 5s)};
  const Timestamp end = first + up_to(5s);
  const TopicInfo before = describe(world, topic);
  const auto window =
      read_to_the_end(world, topic, {.from = From::event_time(first), .to = From::event_time(end)});
  if (!window->ended()) return;
  const auto is_inside = [&](const Place& place) {
    return topic.time_of(place) >= first && topic.time_of(place) < end;
  };
  for (const auto& [place, value] : window->values)
    expect(is_inside(place), "offset {} of {} is outside the window", place.second, before.name);
  for (const auto whole = read_to_the_end(world, topic);
       const auto& [place, value] : whole->values) {
    const bool was_there = place.first < before.partitions.size() &&
                           place.second < before.partitions[place.first].end_offset;
    expect(!was_there || !is_inside(place) || window->values.contains(place),
           "offset {} of {}/{} is missing from its window", place.second, before.name, place.first);
  }
}

std::optional<std::vector<Offset>> find_time(World& world, const History& topic, Timestamp time) {
  auto found =
      world.machine.request<wire::LocatedT>(locate_request(topic.topic.key, {}, From::time(time)));
  return found ? std::optional{found.value().offsets} : std::nullopt;
}

void audit_commit_times(World& world, const History& topic) {
  // Each of these can move the place of a time to the other side of missing offsets.
  if (world.clock_has_jumped || topic.buffered() || topic.is_keyed) return;
  for (const auto& [time, before] : topic.found_times) {
    const auto now = find_time(world, topic, time);
    if (!now) violate("a time cannot be found in {}", topic.topic.info.name);
    const TopicInfo state = describe(world, topic);
    for (std::size_t index = 0; index < before.size(); ++index) {
      const Offset floor = state.partitions[index].first_offset;
      expect(std::max(before[index], floor) == std::max(now->at(index), floor),
             "a commit time has moved from offset {} of {} to {}", before[index], state.name,
             now->at(index));
    }
  }
}

void audit_groups(World& world) {
  for (const auto& [key, history] : world.groups) {
    const auto& [group, topic] = key;
    if (topic->doomed) continue;
    const auto confirmed = history.confirmed;
    std::vector<Offset> positions = positions_of(world, group, *topic);
    positions.resize(History::most_partitions);
    for (const auto& [partition, position] : confirmed)
      expect(positions[partition] >= position, "a stored position of group {} was lost", group);
    // What readers of such a topic pass over is checked as its holes.
    if (topic->is_keyed) continue;
    const TopicInfo state = describe(world, *topic);
    for (const auto& [place, value] : topic->seen()) {
      const auto [partition, offset] = place;
      if (offset >= positions[partition] || offset < state.partitions[partition].first_offset ||
          history.delivered.contains(place) || topic->may_be_lost(value))
        continue;
      const auto first = history.delivered.lower_bound({partition, 0});
      expect(history.may_start_late && (first == history.delivered.end() || place < *first),
             "group {} skipped offset {} of {}/{}", group, offset, state.name, partition);
    }
  }
}

void audit_copy(World& world, const History& input, const History& copy) {
  if (copy.doomed) return;
  std::vector<Offset> before = positions_of(world, CopierActor::group, input);
  const ValuesByPlace values = read_to_the_end(world, copy)->values;
  std::vector<Offset> after = positions_of(world, CopierActor::group, input);
  std::vector<Offset> counts(input.topic.partitions());
  for (const auto& [place, value] : values) {
    const auto original = input.seen().find(place);
    expect(original != input.seen().end() && original->second == value,
           "{} is not a copy at offset {}", copy.topic.info.name, place.second);
    ++counts[place.first];
  }
  before.resize(counts.size());
  after.resize(counts.size());
  for (std::size_t partition = 0; partition < counts.size() && !input.doomed; ++partition) {
    expect(counts[partition] >= before[partition], "the output of an atomic commit was lost");
    expect(counts[partition] <= after[partition],
           "the output of an atomic commit is repeated, or came without its position");
  }
}

void audit_commits(World& world) {
  for (const CommitHistory& commit : world.commits) {
    bool shows = false;
    bool lacks = false;
    for (const auto& [topic, writer, number] : commit.parts) {
      const bool seen = topic->was_seen(writer, number);
      shows = shows || seen;
      lacks = lacks || (!seen && !topic->doomed && !topic->rules().any() && !topic->is_keyed);
    }
    expect(!shows || !lacks, "a part of an atomic commit was lost");
  }
}

bool is_trimmed(World& world, const History& topic) {
  // More than any actor or any merge puts into a flush.
  const std::uint64_t largest_flush = topic.may_shrink ? 48_KiB : 24_KiB;
  const TopicInfo state = describe(world, topic);
  if (state.retain_age > 0ms && state.bytes > 0) return false;
  if (state.retain_bytes > 0 && state.bytes > state.retain_bytes + largest_flush) return false;
  if (!state.retain_until_acked) return true;
  // Every group has reached the end by now.
  return state.bytes == 0 || std::ranges::none_of(world.groups, [&](const auto& entry) {
           return entry.first.second == &topic && !entry.second.confirmed.empty();
         });
}

}  // namespace runnel::sim
