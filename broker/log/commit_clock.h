#pragma once

#include "broker/catalog/catalog.h"
#include "stream/io/event_loop.h"

namespace runnel::broker {

/// Keeps a wrong wall clock from ageing fresh records. A step of that clock is believed only once
/// it has lasted for a probation, and so is a start that does not fit the last stored time. Each
/// time scale is held as its skew: the time on it, less the steady clock's.
class CommitClock {
 public:
  /// A step of the wall clock that is smaller than this counts as drift, and is believed at once.
  static constexpr Duration tolerance = std::chrono::seconds{1};

  CommitClock(const EventLoop& loop, Catalog& catalog, Duration probation)
      : loop_{loop}, catalog_{catalog}, probation_{probation} {}

  /// `latest` is the time of the store's last commit.
  void start(Timestamp latest);

  /// The time to store with a commit: the later of the believed time and the wall clock. So no
  /// record looks older than it is, as long as one of them is right.
  Timestamp for_commit();

  /// The time by which to tell whether something is `age` old.
  Timestamp for_age(Duration age);

  /// How often the wall clock has been seen to step.
  [[nodiscard]] std::uint64_t steps() const { return steps_; }

 private:
  [[nodiscard]] Duration skew_of(Timestamp time) const {
    return time.time_since_epoch() - loop_.now().time_since_epoch();
  }
  [[nodiscard]] Timestamp time_on(Duration skew) const {
    return Timestamp{loop_.now().time_since_epoch() + skew};
  }

  void look();

  const EventLoop& loop_;
  Catalog& catalog_;
  Duration probation_;
  Duration wall_{};
  Duration believed_{};
  /// The earliest of the scales that have been believed.
  Duration earliest_{};
  Instant stepped_at_;
  std::uint64_t steps_ = 0;
  bool leap_is_stored_ = false;
};

}  // namespace runnel::broker
