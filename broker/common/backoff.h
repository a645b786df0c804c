#pragma once

#include "stream/base/logging.h"
#include "stream/io/event_loop.h"

namespace runnel::broker {

/// Failures in a row, after each of which the pause doubles. Only the first is logged.
class Backoff {
 public:
  Backoff(Duration first, Duration longest) : first_{first}, longest_{longest} {}

  void fail(const Error& error, Instant now) {
    if (!failure_) log(LogLevel::error, "{}", error.what());
    pause_ = failure_ ? std::min(2 * pause_, longest_) : first_;
    until_ = now + pause_;
    failure_ = error;
    ++count_;
  }
  void end() { *this = {first_, longest_}; }
  /// Ends this pause. The next one is still twice as long.
  void cut_short() { until_ = Instant::min(); }

  [[nodiscard]] Instant until() const { return until_; }
  [[nodiscard]] bool holds(Instant now) const { return now < until_; }
  /// The latest.
  [[nodiscard]] const std::optional<Error>& failure() const { return failure_; }
  [[nodiscard]] std::uint64_t count() const { return count_; }

 private:
  Duration first_;
  Duration longest_;
  Duration pause_{};
  Instant until_ = Instant::min();
  std::optional<Error> failure_;
  std::uint64_t count_ = 0;
};

}  // namespace runnel::broker
