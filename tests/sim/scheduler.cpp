#include "tests/sim/scheduler.h"

#include <unistd.h>

#include <algorithm>

// Takes the place of the C library's, so that ids, and the order of maps keyed by them, replay.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int getentropy(void* buffer, std::size_t size) {
  std::generate_n(static_cast<unsigned char*>(buffer), size,
                  [] { return static_cast<unsigned char>(runnel::sim::chance()()); });
  return 0;
}

namespace runnel::sim {

std::mt19937_64& chance() {
  static std::mt19937_64 generator;
  return generator;
}

void Scheduler::step(Duration limit) {
  if (events_.empty() || events_.begin()->first > limit) {
    now_ = limit;
    return;
  }
  auto next = events_.extract(events_.begin());
  now_ = next.key();
  const Life& life = *next.mapped().owner;
  if (!life.alive) return;
  if (life.paused_until <= now_) return next.mapped().task();
  next.key() = life.paused_until;
  events_.insert(std::move(next));
}

}  // namespace runnel::sim
