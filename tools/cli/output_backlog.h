#pragma once

#include <runnel/records.h>

#include <chrono>
#include <deque>
#include <map>
#include <optional>

namespace runnel::tools {

/// Which printed records the reader of standard output has taken. A pipe or a socket holds bytes
/// that are lost if its reader goes, so there a record that is written out has not arrived yet.
class OutputBacklog {
 public:
  /// The offset of the last record that was taken, by topic and partition.
  using Taken = std::map<std::pair<std::string, std::uint32_t>, Offset>;

  OutputBacklog();

  /// Notes the next lines to be printed. `line_ends` has the end of each, in their text.
  void add(const Records& records, const std::vector<std::size_t>& line_ends);
  /// Waits until all is taken, and then forgets it. Returns false if the reader has gone, or has
  /// not caught up within a moment of an interrupt.
  [[nodiscard]] bool drain();
  /// Returns what was taken since the last call, or the last drain() that succeeded.
  Taken collect_taken();

 private:
  using Clock = std::chrono::steady_clock;
  enum class Kind : std::uint8_t { direct, pipe, socket };

  struct Lines {
    std::shared_ptr<const PartitionName> partition;
    Offset first_offset = 0;
    /// Counted from the first byte that the program printed.
    std::vector<std::uint64_t> ends;
  };

  [[nodiscard]] std::uint64_t taken_bytes() const;
  void advance();

  Kind kind_ = Kind::direct;
  std::deque<Lines> waiting_;
  Taken taken_;
  std::optional<Clock::time_point> give_up_at_;
};

}  // namespace runnel::tools
