#pragma once

#include "broker/log/context.h"
#include "broker/log/stored_batches.h"

namespace runnel::broker {

/// Reads batches on the broker's own thread, to make one request's figures exact. Other clients
/// wait meanwhile, so it reads nothing cold and only so many bytes.
class BatchLooks {
 public:
  BatchLooks(Context& context, const Topic& topic)
      : context_{context}, batches_{context.local_files(), topic} {}

  /// Like StoredBatches::scan, but it returns false if it does not read the batch.
  template <class Visit>
  bool scan(const StoredFlush& flush, const PlacedExtent& placed, const Visit& visit) {
    if (bytes_read_ >= context_.thresholds.bytes_per_search || context_.is_cold(flush.segment))
      return false;
    bytes_read_ += format::block_bytes + placed.extent.num_bytes + placed.summary.unpacked_bytes;
    batches_.scan(flush, placed, visit);
    return true;
  }

 private:
  Context& context_;
  StoredBatches batches_;
  std::uint64_t bytes_read_ = 0;
};

}  // namespace runnel::broker
