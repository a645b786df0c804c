#include "broker/log/commit_times.h"

namespace runnel::broker {

const std::vector<StoredFlush>& CommitTimes::flushes_from(FlushIndex first) {
  constexpr std::size_t most_remembered = 16;
  if (const auto found = flushes_.find(first); found != flushes_.end()) return found->second;
  if (flushes_.size() == most_remembered) flushes_.clear();
  std::vector<StoredFlush> flushes;
  const FlushIndex end = context_.catalog.checkpoint_after(topic_, first).flush;
  context_.catalog.scan_flushes(topic_, first, [&](const StoredFlush& flush) {
    return flushes.emplace_back(flush).index + 1 < end;
  });
  return flushes_[first] = std::move(flushes);
}

// A merged flush can span hours, and only its batches have each record's time.
Timestamp CommitTimes::within(const StoredFlush& flush, const PlacedExtent& placed, Offset offset) {
  Timestamp time = flush.time - flush.span;
  if (flush.span < 1s || bytes_read_ >= context_.thresholds.bytes_per_search ||
      context_.is_cold(flush.segment))
    return time;
  bytes_read_ += format::block_bytes + placed.extent.num_bytes + placed.summary.unpacked_bytes;
  batches_.scan(flush, placed, [&](const FoundRecord& record) {
    time = record.commit_time;
    return record.offset < offset;
  });
  return time;
}

Timestamp CommitTimes::of(std::uint32_t partition, Offset offset) try {
  const std::vector<StoredFlush>* const flushes = context_.with_history(
      topic_.key, [&] { return &flushes_from(seeker_.flush_before(partition, offset)); });
  for (const StoredFlush& flush : *flushes) {
    const auto placed = std::ranges::lower_bound(
        flush.extents, partition, {}, [](const PlacedExtent& one) { return one.extent.partition; });
    if (placed != flush.extents.end() && placed->extent.partition == partition &&
        placed->end_offset() > offset)
      return within(flush, *placed, offset);
  }
  // Compaction or a power loss has removed the record.
  return flushes->empty() ? Timestamp{} : flushes->back().time;
} catch (const Error&) {
  return {};
}

}  // namespace runnel::broker
