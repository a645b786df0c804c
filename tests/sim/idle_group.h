#pragma once

#include "tests/sim/world.h"

namespace runnel::sim {

/// A group with no members. The operator places it at the start of topics, which holds back their
/// retention, and makes it forget them again.
class IdleGroup {
 public:
  explicit IdleGroup(World& world) : world_{world} {}

  void place_or_forget(const History& topic);
  /// On a healed machine: checks that each answered change has lasted, and forgets every topic.
  void settle();

 private:
  enum class Position : std::uint8_t { none, stored, unknown };

  void change(const History& topic, Position wanted);

  World& world_;
  /// By topic key, so that the order is the same in each run.
  std::map<std::uint64_t, Position> positions_;
};

}  // namespace runnel::sim
