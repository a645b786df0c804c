#pragma once

#include "broker/log/seek.h"

namespace runnel::broker {

/// Finds the batches that hold a partition's offsets. It remembers the flushes that it has read
/// last, so it is for one request, and is quickest with offsets that ascend.
class BatchFinder {
 public:
  BatchFinder(Context& context, const Topic& topic, std::uint32_t partition)
      : context_{context}, topic_{topic}, partition_{partition} {}

  /// The first flush that has `offset` or a later one, with only this partition's extent. Null if
  /// there is none. Throws Error if the catalog is damaged there. It may end the catalog's
  /// transaction.
  const StoredFlush* at(Offset offset);
  /// How often it has had to search the catalog.
  [[nodiscard]] std::size_t searches() const { return searches_; }

 private:
  Context& context_;
  const Topic& topic_;
  std::uint32_t partition_;
  /// `found_` has all batches from this offset on, up to its last.
  Offset first_ = 0;
  std::vector<StoredFlush> found_;
  std::size_t searches_ = 0;
};

}  // namespace runnel::broker
