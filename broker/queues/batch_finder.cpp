#include "broker/queues/batch_finder.h"

namespace runnel::broker {

const StoredFlush* BatchFinder::at(Offset offset) {
  const auto end_of = [](const StoredFlush& flush) { return flush.extents[0].end_offset(); };
  if (found_.empty() || offset < first_ || offset >= end_of(found_.back())) {
    // A caller that goes on where the last search ended is likely to go on further.
    const bool goes_on = !found_.empty() && offset == end_of(found_.back());
    const std::size_t most = goes_on ? 4 * found_.size() : 1;
    const auto keep = [&](const StoredFlush& flush) {
      for (const PlacedExtent& placed : flush.extents) {
        if (placed.extent.partition == partition_ && placed.end_offset() > offset)
          found_.push_back({flush.index, flush.segment, flush.time, {placed}});
      }
      return found_.size() < most;
    };
    found_.clear();
    first_ = offset;
    ++searches_;
    context_.with_history(topic_.key, [&] {
      context_.flush_table.scan(
          topic_, Seeker{context_.catalog, topic_}.flush_before(partition_, offset), keep);
    });
  }
  const auto flush = std::ranges::upper_bound(found_, offset, {}, end_of);
  return flush == found_.end() ? nullptr : &*flush;
}

}  // namespace runnel::broker
