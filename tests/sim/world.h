#pragma once

#include <deque>

#include "tests/sim/history.h"
#include "tests/sim/machine.h"

namespace runnel::sim {

/// What the members of one group have been given of one topic, and told is stored.
struct GroupHistory {
  std::set<Place> delivered;
  std::map<std::uint32_t, Offset> confirmed;
  /// The group began at the end of the topic, wherever that was.
  bool may_start_late = false;
};

/// The records of one atomic commit.
struct CommitHistory {
  struct Part {
    History* topic;
    std::size_t writer;
    std::uint64_t number;
  };
  std::vector<Part> parts;
};

/// A machine, and all that is known of what has happened on it.
class World {
 public:
  explicit World(std::uint64_t seed) : machine{seed} {}

  History& add_topic(const wire::TopicStateT& state) {
    History& topic = topics.emplace_back(from_wire(state), machine.scheduler);
    topic.may_shrink = rewrites;
    return topic;
  }
  History& history_of(const Uuid& topic);
  /// Those that nobody has asked to delete.
  std::vector<History*> living_topics();
  void put_unsynced_at_risk();

  /// A fault is at work that can give clients these errors.
  void excuse(std::initializer_list<ErrorCode> codes);
  /// The faults are over, so their errors must stop once they have had the time to arrive.
  void end_excuses();
  [[nodiscard]] bool explains(const Error& error) const;

  Machine machine;
  std::deque<History> topics;
  std::map<std::pair<std::string, const History*>, GroupHistory> groups;
  /// The groups that have had a member whose subscription went through.
  std::set<std::string> started_groups;
  /// The groups whose members start from the end.
  std::set<std::string> late_groups;
  std::deque<CommitHistory> commits;
  bool clock_has_jumped = false;
  /// Whether a segment or the catalog has been damaged for a while.
  bool has_rotted = false;
  bool has_evicted = false;
  bool has_exclusive_writers = false;
  /// Whether topics are merged and compacted.
  bool rewrites = false;
  /// Whether a thread that commits may do the I/O itself.
  bool committers_may_lend = false;
  /// The errors that this world's thresholds bring with them.
  std::set<ErrorCode> always_excused;

 private:
  std::map<ErrorCode, Duration> excused_until_;
};

}  // namespace runnel::sim
