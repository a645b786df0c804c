#include "broker/log/commit_clock.h"

#include <algorithm>

#include "broker/catalog/host_table.h"
#include "stream/base/rare_path.h"

namespace runnel::broker {
namespace {

// No clock that shows a time before this program was written is right.
constexpr std::chrono::sys_days first_plausible_day{std::chrono::year{2026} / 1 / 1};

}  // namespace

void CommitClock::start(Timestamp latest) {
  const Timestamp wall = loop_.wall_time();
  const ClockLeap leap = HostTable{catalog_}.clock_leap();
  stepped_at_ = loop_.now();
  believed_ = wall_ = skew_of(wall);
  if (wall < leap.to) latest = leap.from;
  leap_is_stored_ = leap.to != Timestamp{} && wall >= leap.to && wall < leap.to + probation_;
  if (!leap_is_stored_ && leap.to != Timestamp{}) HostTable{catalog_}.save_clock_leap({});
  if (leap_is_stored_) {
    rare_path<"clock: a start during a doubted leap">();
    believed_ -= leap.to - leap.from;
    stepped_at_ -= wall - leap.to;
  } else if (latest != Timestamp{} && (wall < latest - tolerance || wall > latest + probation_)) {
    rare_path<"clock: a start that does not fit the last stored time">();
    believed_ = skew_of(latest);
  }
  earliest_ = believed_;
  look();
}

Timestamp CommitClock::for_commit() {
  look();
  return time_on(std::max(believed_, wall_));
}

Timestamp CommitClock::for_age(Duration age) {
  look();
  // Once `age` has passed since the step, all that was stored before it is old enough on any clock.
  return time_on(loop_.now() - stepped_at_ >= age ? wall_ : std::min(earliest_, wall_));
}

void CommitClock::look() {
  const Duration change = skew_of(loop_.wall_time()) - wall_;
  wall_ += change;
  if (std::chrono::abs(change) > tolerance) {
    stepped_at_ = loop_.now();
    ++steps_;
  } else {
    believed_ += change;
    earliest_ += change;
  }
  const bool has_lasted =
      loop_.now() - stepped_at_ >= probation_ && time_on(wall_) >= first_plausible_day;
  if (has_lasted || std::chrono::abs(wall_ - believed_) <= tolerance) {
    believed_ = wall_;
    // If the clock has never stepped, the gap at the start was time that really passed while the
    // broker was down.
    earliest_ = steps_ > 0 ? std::min(earliest_, wall_) : wall_;
  }
  // A doubted leap is stored. Otherwise the next start would take the commit times of the meantime
  // as proof that the clock was right.
  const bool leaps = wall_ > believed_;
  if (std::exchange(leap_is_stored_, leaps) != leaps ||
      (leaps && std::chrono::abs(change) > tolerance))
    HostTable{catalog_}.save_clock_leap(leaps ? ClockLeap{time_on(believed_), time_on(wall_)}
                                              : ClockLeap{});
}

}  // namespace runnel::broker
