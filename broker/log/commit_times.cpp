#include "broker/log/commit_times.h"

namespace runnel::broker {

const CommitTimes::Interval& CommitTimes::interval_from(FlushIndex first) {
  constexpr std::size_t most_remembered = 16;
  if (const auto found = intervals_.find(first); found != intervals_.end()) return found->second;
  if (intervals_.size() == most_remembered) intervals_.clear();
  LogPoint end = context_.flush_table.checkpoint_after(topic_, first);
  std::vector<StoredFlush> flushes;
  context_.flush_table.scan(topic_, first, [&](const StoredFlush& flush) {
    return flushes.emplace_back(flush).index + 1 < end.flush;
  });
  return intervals_[first] = {std::move(flushes), std::move(end.ends)};
}

// A merged flush can span hours, and only its batches have each record's time.
Timestamp CommitTimes::within(const StoredFlush& flush, const PlacedExtent& placed, Offset offset) {
  Timestamp time = flush.time - flush.span;
  if (flush.span < 1s) return time;
  looks_.scan(flush, placed, [&](const FoundRecord& record) {
    time = record.commit_time;
    return record.offset < offset;
  });
  return time;
}

Timestamp CommitTimes::of(std::uint32_t partition, Offset offset) try {
  // Compaction or a power loss may have removed the records up to the next checkpoint. If that is
  // so for several in a row, the time of the last flush before the one that is wanted will do.
  constexpr int most_intervals = 4;
  Timestamp before;
  for (int count = 0; count < most_intervals && offset < topic_.head.ends[partition]; ++count) {
    const Interval* const interval = context_.with_history(
        topic_.key, [&] { return &interval_from(seeker_.flush_before(partition, offset)); });
    for (const StoredFlush& flush : interval->flushes) {
      const auto placed =
          std::ranges::lower_bound(flush.extents, partition, {},
                                   [](const PlacedExtent& one) { return one.extent.partition; });
      if (placed != flush.extents.end() && placed->extent.partition == partition &&
          placed->end_offset() > offset)
        return within(flush, *placed, offset);
      before = flush.time;
    }
    offset = interval->ends[partition];
  }
  return offset < topic_.head.ends[partition] ? before : Timestamp{};
} catch (const Error&) {
  return {};
}

}  // namespace runnel::broker
