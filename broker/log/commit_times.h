#pragma once

#include "broker/log/batch_looks.h"
#include "broker/log/seek.h"

namespace runnel::broker {

/// Finds when records of one topic were committed. It remembers what it has read, so it is for one
/// request.
class CommitTimes {
 public:
  CommitTimes(Context& context, const Topic& topic)
      : context_{context}, topic_{topic}, seeker_{context.catalog, topic}, looks_{context, topic} {}

  /// The commit time of the first record from `offset` on. It is zero if there is no such record,
  /// or if damage hides it.
  Timestamp of(std::uint32_t partition, Offset offset);

 private:
  /// The flushes up to the next checkpoint, and the partitions' ends there.
  struct Interval {
    std::vector<StoredFlush> flushes;
    std::vector<Offset> ends;
  };
  const Interval& interval_from(FlushIndex first);
  Timestamp within(const StoredFlush& flush, const PlacedExtent& placed, Offset offset);

  Context& context_;
  const Topic& topic_;
  Seeker seeker_;
  BatchLooks looks_;
  std::map<FlushIndex, Interval> intervals_;
};

}  // namespace runnel::broker
