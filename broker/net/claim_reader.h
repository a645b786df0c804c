#pragma once

#include <array>
#include <span>

#include "broker/common/appends.h"

namespace runnel::broker {

/// Reads what a user's bytes say about the store, on their way into a segment. The check at a start
/// believes a batch's header that says what was committed, and salvage a segment's that names a
/// topic.
class ClaimReader {
 public:
  ClaimReader(SegmentId segment, Appends::Owner owner)
      : segment_{segment}, owner_{std::move(owner)} {}

  /// The latest flush that these bytes would say was committed, or 0. Throws invalid_argument for
  /// bytes that no writer of this segment sends.
  [[nodiscard]] std::uint64_t answered_sequence(FilePosition position,
                                                std::span<const char> bytes) const;
  /// The bytes are being written.
  void pass(FilePosition position, std::span<const char> bytes);

 private:
  void check_header(std::span<const char> bytes) const;
  /// The word at `index` of the bytes, which may be -1 or -2 for those before them.
  [[nodiscard]] std::uint64_t word(FilePosition position, std::span<const char> bytes,
                                   std::ptrdiff_t index) const;

  SegmentId segment_;
  Appends::Owner owner_;
  FilePosition end_{};
  /// A header may be split between two writes.
  std::array<std::uint64_t, 2> last_words_{};
};

}  // namespace runnel::broker
