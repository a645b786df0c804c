#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "tools/follow/kept_files.h"

namespace runnel::tools::follow {

/// While the follower waits for its broker, this thread opens the files that appear.
class Lookout {
 public:
  explicit Lookout(const std::vector<std::string>& operands)
      : operands_{operands.begin(), operands.end()},
        thread_{[this](const std::stop_token& stop) { run(stop); }} {}

  /// Call it before each look. It hands over the files that were opened since the last call.
  KeptFiles relieve() {
    const std::lock_guard lock{mutex_};
    last_relieved_ = std::chrono::steady_clock::now();
    return std::exchange(kept_, {});
  }

 private:
  void run(const std::stop_token& stop) {
    constexpr std::chrono::milliseconds patience{500};
    constexpr std::chrono::microseconds pause_per_name{200};
    std::unique_lock lock{mutex_};
    std::condition_variable_any timer;
    while (!stop.stop_requested()) {
      const bool is_needed = std::chrono::steady_clock::now() - last_relieved_ > patience;
      const auto names = static_cast<long>(is_needed ? keep_files_of(operands_, kept_) : 0);
      timer.wait_for(lock, stop, patience / 2 + names * pause_per_name, [] { return false; });
    }
  }

  const std::vector<Operand> operands_;
  std::mutex mutex_;
  KeptFiles kept_;
  Moment last_relieved_ = std::chrono::steady_clock::now();
  std::jthread thread_;
};

}  // namespace runnel::tools::follow
