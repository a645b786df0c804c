#pragma once

#include <algorithm>

#include "stream/event_loop.h"

namespace runnel::broker {

/// Keeps a jump of the wall clock from ageing fresh records. Beside the wall clock it runs a steady
/// one that follows it only slowly. Commits get the later of the two, and retention the earlier.
class CommitClock {
 public:
  explicit CommitClock(const EventLoop& loop)
      : loop_{loop}, steady_{loop.wall_time()}, read_at_{loop.now()} {}

  [[nodiscard]] Timestamp for_commit() const { return std::max(steady(), loop_.wall_time()); }
  [[nodiscard]] Timestamp for_retention() const { return std::min(steady(), loop_.wall_time()); }

  void tick() {
    const Instant now = loop_.now();
    const Duration elapsed = now - std::exchange(read_at_, now);
    steady_ += elapsed;
    steady_ += std::clamp<Duration>(loop_.wall_time() - steady_, -elapsed / 10, elapsed / 10);
  }

 private:
  [[nodiscard]] Timestamp steady() const { return steady_ + (loop_.now() - read_at_); }

  const EventLoop& loop_;
  Timestamp steady_;
  Instant read_at_;
};

}  // namespace runnel::broker
