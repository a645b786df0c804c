#pragma once

#include "tests/sim/world.h"

// Checks of the whole history, for a machine that has been healed. They throw Violation.
namespace runnel::sim {

TopicInfo describe(World& world, const History& topic);
/// Empty if the group does not read the topic.
std::vector<Offset> positions_of(World& world, const std::string& group, const History& topic);

/// Reads all of the topic, and returns how many records it has. If nothing is being written or
/// deleted, it is `at_rest`.
std::size_t audit_topic(World& world, History& topic, bool at_rest = false);
/// A reader between two event times gets just the records that lie between them.
void audit_event_window(World& world, const History& topic);
std::optional<std::vector<Offset>> find_time(World& world, const History& topic, Timestamp time);
/// Each commit time that was looked for is still found at the same offsets.
void audit_commit_times(World& world, const History& topic);
/// No group has skipped a record, or lost a position that it was told is stored.
void audit_groups(World& world);
/// `copy` is `input` up to the copiers' position.
void audit_copy(World& world, const History& input, const History& copy);
/// Each atomic commit shows whole or not at all. Call it at rest, after audit_topic().
void audit_commits(World& world);
/// Whether retention has deleted all that it should of a topic that has been at rest for long.
bool is_trimmed(World& world, const History& topic);

}  // namespace runnel::sim
