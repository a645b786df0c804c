#pragma once

#include "stream/io/event_loop.h"

namespace runnel {

/// What has been spent, which drains away at some rate.
class Pace {
 public:
  void spend(std::uint64_t amount) { owed_ += static_cast<double>(amount); }

  /// How long it takes from now until nothing is left. A rate of 0 stands for no limit.
  Duration backlog(Instant now, std::uint64_t per_second) {
    using Seconds = std::chrono::duration<double>;
    const auto rate = static_cast<double>(per_second);
    const double drained = Seconds{now - std::exchange(drained_at_, now)}.count() * rate;
    owed_ = per_second == 0 ? 0 : std::max(0.0, owed_ - drained);
    constexpr double longest_seconds = 1e9;
    return owed_ == 0 ? Duration{}
                      : duration_cast<Duration>(Seconds{std::min(owed_ / rate, longest_seconds)});
  }

  /// How long a transfer must wait. A short backlog is let be, so that late timers cost no speed.
  Duration delay(Instant now, std::uint64_t per_second) {
    return std::max<Duration>(backlog(now, per_second) - std::chrono::milliseconds{100}, {});
  }

 private:
  double owed_ = 0;
  Instant drained_at_;
};

}  // namespace runnel
