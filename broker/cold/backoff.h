#pragma once

#include "stream/base/logging.h"
#include "stream/io/event_loop.h"

namespace runnel::broker {

/// A failure that is being waited out, for twice as long each time.
class Backoff {
 public:
  Backoff(Duration first, Duration longest) : first_{first}, longest_{longest} {}

  void fail(const Error& error, Instant now) {
    if (!failure_) log(LogLevel::error, "{}", error.what());
    pause_ = failure_ ? std::min(2 * pause_, longest_) : first_;
    until_ = now + pause_;
    failure_ = error;
  }
  void end() {
    failure_.reset();
    cut_short();
  }
  void cut_short() { until_ = {}; }

  [[nodiscard]] bool holds(Instant now) const { return now < until_; }
  [[nodiscard]] const MaybeError& failure() const { return failure_; }

 private:
  Duration first_;
  Duration longest_;
  Duration pause_{};
  Instant until_;
  MaybeError failure_;
};

}  // namespace runnel::broker
