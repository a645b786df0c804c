#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace runnel::tools {

/// A line on standard error that shows a long run's progress, if that is a terminal.
class Progress {
 public:
  /// `enabled` is false when data is typed at or printed to the same terminal.
  explicit Progress(std::string verb, bool enabled = true);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  /// Takes the line off the screen until the next update.
  void clear();

  /// `total_bytes` is 0 if it is not known.
  void update(std::uint64_t records, std::uint64_t bytes, std::uint64_t total_bytes = 0);

 private:
  using Clock = std::chrono::steady_clock;

  std::string verb_;
  bool enabled_;
  bool drawn_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_draw_ = start_ + std::chrono::milliseconds{500};
};

}  // namespace runnel::tools
