#pragma once

#include "broker/log/seek.h"
#include "broker/log/stored_batches.h"

namespace runnel::broker {

/// Finds when records of one topic were committed. It remembers what it has read, so it is for one
/// request.
class CommitTimes {
 public:
  CommitTimes(Context& context, const Topic& topic)
      : context_{context},
        topic_{topic},
        seeker_{context.catalog, topic},
        batches_{context.local_files(), topic} {}

  /// Of the first record from `offset` on. The epoch if there is none, or damage hides it.
  Timestamp of(std::uint32_t partition, Offset offset);

 private:
  /// Those up to the next checkpoint.
  const std::vector<StoredFlush>& flushes_from(FlushIndex first);
  Timestamp within(const StoredFlush& flush, const PlacedExtent& placed, Offset offset);

  Context& context_;
  const Topic& topic_;
  Seeker seeker_;
  StoredBatches batches_;
  std::map<FlushIndex, std::vector<StoredFlush>> flushes_;
  std::uint64_t bytes_read_ = 0;
};

}  // namespace runnel::broker
