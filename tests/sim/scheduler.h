#pragma once

#include <map>
#include <random>

#include "stream/io/event_loop.h"

// A simulated machine. One thread runs all of its processes, and one seed decides all that happens.
namespace runnel::sim {

/// What ties events, files and sockets to a process.
struct Life {
  bool alive = true;
  Duration paused_until{};
};
using Owner = std::shared_ptr<Life>;

/// The one source of chance, which also stands in for the kernel's.
std::mt19937_64& chance();
inline std::uint64_t below(std::uint64_t bound) { return chance()() % bound; }
inline bool one_in(std::uint64_t count) { return below(count) == 0; }
inline Duration up_to(Duration most) { return Duration{1 + below(most.count())}; }
template <class T>
T one_of(std::initializer_list<T> choices) {
  return choices.begin()[below(choices.size())];
}

class Scheduler {
 public:
  [[nodiscard]] Duration now() const { return now_; }
  /// The task is dropped if its owner dies, and waits while its owner is paused.
  void at(const Owner& owner, Duration delay, Task task) {
    events_.emplace(now_ + delay, Event{owner, std::move(task)});
  }
  /// Runs the next event, or moves to `limit` if that comes first.
  void step(Duration limit);

  /// How far the wall clock is off.
  Duration clock_error{};

 private:
  struct Event {
    Owner owner;
    Task task;
  };
  Duration now_{};
  std::multimap<Duration, Event> events_;
};

}  // namespace runnel::sim
