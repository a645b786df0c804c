#pragma once

#include "tests/sim/idle_group.h"
#include "tests/sim/world.h"

namespace runnel::sim {

/// Makes, changes, compacts, backs up, cleans and deletes topics, under live clients and while
/// faults are at work.
class Operator {
 public:
  explicit Operator(World& world) : world_{world} {}

  /// With settings that the seed picks. Null if the answer did not come.
  History* create_some_topic();
  History* create(const std::string& name, const TopicSettings& settings);
  /// Never lets retention or cleaning delete from this topic.
  void keep_whole(const History& topic) { kept_whole_.insert(&topic); }
  /// Until the very end.
  void never_delete(const History& topic) { lasting_.insert(&topic); }
  [[nodiscard]] TopicSettings some_settings() const;
  void do_something();
  void remove(History& topic);
  /// On a healed machine: finishes what went unanswered, and checks that no deleted topic is back.
  void settle();

 private:
  static std::uint64_t some_odds() { return one_of<std::uint64_t>({1, 3, 3, 10}); }
  [[nodiscard]] TopicSettings some_retention() const;
  static Compression some_codec() {
    return one_of({Compression::none, Compression::none, Compression::lz4, Compression::zstd});
  }
  void alter(History& topic);
  void compact(const History& topic);
  void look_for_a_time(History& topic);
  void clean(History& topic);
  void look_at_a_group();

  World& world_;
  IdleGroup idle_group_{world_};
  // Each seed has habits, so that some do much of one thing.
  std::uint64_t sizing_odds_ = some_odds();
  std::uint64_t buffering_odds_ = some_odds();
  std::uint64_t deletion_odds_ = some_odds();
  std::set<const History*> kept_whole_;
  std::set<const History*> lasting_;
  /// By name.
  std::map<std::string, TopicSettings> unanswered_creations_;
  std::vector<History*> unanswered_deletions_;
};

}  // namespace runnel::sim
