#pragma once

#include "async/waiting.h"
#include "tests/sim/machine.h"

namespace runnel::sim {

/// An actor's coroutines. It must be the actor's last member, so that they are destroyed first.
class ActorTasks {
 public:
  ActorTasks(Machine& machine, Process& process) : machine_{machine}, group_{process} {}

  /// What the task throws fails the seed, even if the actor has been killed by then.
  void spawn(Async<> task) {
    group_.spawn(std::move(task), [this](const std::exception_ptr& failure) {
      if (!failure) return;
      machine_.scheduler.at(std::make_shared<Life>(), {},
                            [failure] { std::rethrow_exception(failure); });
    });
  }

 private:
  Machine& machine_;
  async::TaskGroup group_;
};

inline Async<> sleep_for(Duration time) {
  async::Waiter sleeper;
  co_await sleeper.sleep_for(time);
}

}  // namespace runnel::sim
