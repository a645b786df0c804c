#pragma once

#include "tests/sim/world.h"

namespace runnel::sim {

/// Breaks the machine, and mends it.
class Faults {
 public:
  /// `someone` picks a process. A seed uses only some kinds of fault, so that those meet often.
  Faults(World& world, std::function<Life&()> someone);

  void inject_one();
  void lose_power();
  /// Between two changes to the disk, whoever makes them.
  void crash_within(std::uint64_t changes, const Task& crash);
  /// Each flips a bit, until heal().
  void rot_catalog();
  void rot_segment();
  /// Starts the broker if it is dead. It may refuse only while a fault is at work.
  void revive_broker();
  /// Ends all faults, and leaves a broker that works.
  void heal();

 private:
  struct Kind {
    std::string_view name;
    std::vector<ErrorCode> errors;
    Task inject;
  };
  std::vector<Kind> all_kinds();
  std::vector<Kind> all_journal_kinds();
  std::vector<Kind> all_cold_kinds();
  void rot_object();
  void rot(const std::string& path, std::size_t unit_bytes);
  void fill_disk();
  void jump_clock();

  World& world_;
  Machine& machine_ = world_.machine;
  Storage& storage_ = machine_.storage;
  std::function<Life&()> someone_;
  std::vector<Kind> kinds_;
  std::vector<Kind> journal_kinds_ = all_journal_kinds();
  std::vector<Kind> cold_kinds_ = all_cold_kinds();
  std::vector<Task> repairs_;
  bool catalog_is_rotten_ = false;
  bool versions_differ_ = false;
  bool bytes_may_vanish_ = false;
};

}  // namespace runnel::sim
