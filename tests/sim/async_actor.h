#pragma once

#include "async/clients.h"
#include "tests/sim/actor.h"
#include "tests/sim/actor_tasks.h"

namespace runnel::sim {

/// Calls the classes of async/ as the HTTP gateway's routes do. Its calls overlap: they write to
/// several topics through a cache of writers that is too small for them, read at any offset, and
/// follow the topics' ends.
class AsyncActor final : public Actor {
 public:
  /// The topics must not be deleted, since a write would make them again.
  AsyncActor(World& home, const std::vector<History*>& topics);

  void write(std::uint64_t more) override { unwritten_ += more / 2; }
  [[nodiscard]] bool idle() const override;

 private:
  struct Target {
    History* history;
    /// One source of records, which stay in order through all the writers that it is given.
    std::size_t source;
    /// As it was last described.
    KnownTopic known;
  };
  struct Follower {
    Target* target;
    async::Places places{};
  };

  bool act() override;
  /// Runs a call, and notes the error if it fails.
  Async<> attempt(Async<> call);
  Async<> produce(Target& target);
  Async<> read_at(Target& target, Place place);
  Async<> follow(Follower& follower);
  Async<> follow_until_failure(Follower& follower);
  /// Checks what it reads from `place` on, and returns where that ends.
  Async<Offset> read(History& history, const KnownTopic& topic, Place place, Offset end);

  /// It is made once the thresholds are set.
  std::unique_ptr<async::Clients> clients_;
  std::deque<Target> targets_;
  std::deque<Follower> followers_;
  std::uint64_t unwritten_ = 0;
  std::size_t writes_ = 0;
  ActorTasks tasks_{world.machine, *this};
};

}  // namespace runnel::sim
