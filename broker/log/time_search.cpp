#include "broker/log/time_search.h"

#include "broker/log/seek.h"

namespace runnel::broker {
namespace {

/// The offset after the batch's last record that was committed before `time`.
std::optional<Offset> end_of_earlier_commits(StoredBatches& batches, const StoredFlush& flush,
                                             const PlacedExtent& placed, Timestamp time) {
  std::optional<Offset> end;
  batches.scan(flush, placed, [&](const FoundRecord& record) {
    if (record.commit_time < time) end = record.offset + 1;
    return record.commit_time < time;
  });
  return end;
}

std::optional<Offset> first_event_since(StoredBatches& batches, const StoredFlush& flush,
                                        const PlacedExtent& placed, Timestamp time) try {
  std::optional<Offset> found;
  batches.scan(flush, placed, [&](const FoundRecord& record) {
    if (format::decode_record(record.bytes.data()).timestamp.value_or(record.batch_time) >= time)
      found = record.offset;
    return !found;
  });
  return found;
} catch (const Error& error) {
  if (error.code() == ErrorCode::cold_store_unavailable) throw;
  // A seek does not fail for a batch that cannot be read. The reader meets it there, and reports
  // it.
  return placed.first_offset;
}

}  // namespace

std::optional<Offset> TimeSearch::run(ColdSearches::Search search, const StoredFlush& flush,
                                      const PlacedExtent& placed) {
  if (!context_.is_cold(flush.segment)) return search(batches_, flush, placed, time_);
  return context_.cold_searches.result(search, topic_, flush, placed.extent.partition, time_);
}

std::vector<Offset> TimeSearch::committed_since() {
  std::optional<StoredFlush> around;
  std::vector<Offset> offsets = context_.with_history(topic_.key, [&] {
    const auto is_earlier = [&](const LogPoint& point) { return point.time < time_; };
    FlushIndex first = Seeker{context_.catalog, topic_}.last_checkpoint_where(is_earlier).flush;
    context_.flush_table.scan(topic_, first, [&](const StoredFlush& flush) {
      if (flush.time < time_) first = flush.index + 1;
      if (flush.time >= time_ && flush.time - flush.span < time_) around = flush;
      return flush.time < time_;
    });
    return context_.flush_table.point_at(topic_, first).ends;
  });
  if (!around) return offsets;
  rare_path<"seeking: the time falls into a merged flush">();
  for (const PlacedExtent& placed : around->extents) {
    if (const std::optional<Offset> end = run(end_of_earlier_commits, *around, placed))
      offsets[placed.extent.partition] = *end;
  }
  return offsets;
}

std::vector<Offset> TimeSearch::happened_since(const std::vector<std::uint32_t>& partitions) {
  std::set<std::uint32_t> unfound;
  std::vector<Offset> offsets = topic_.head.ends;
  context_.with_history(topic_.key, [&] {
    // A checkpoint has the latest event time so far. That never falls, so it can be bisected.
    const auto is_earlier = [&](const LogPoint& point) { return point.latest_event < time_; };
    LogPoint point = Seeker{context_.catalog, topic_}.last_checkpoint_where(is_earlier);
    for (const std::uint32_t partition : partitions) {
      if (point.ends[partition] < topic_.head.ends[partition]) unfound.insert(partition);
    }
    std::size_t left = context_.thresholds.flushes_per_search;
    context_.flush_table.scan(topic_, point.flush, [&](const StoredFlush& flush) {
      for (const PlacedExtent& placed : flush.extents) {
        if (!unfound.contains(placed.extent.partition)) continue;
        if (const std::optional<Offset> found = first_event_in(flush, placed)) {
          offsets[placed.extent.partition] = *found;
          unfound.erase(placed.extent.partition);
        }
      }
      point.pass(flush);
      return !unfound.empty() && --left > 0;
    });
    if (left > 0) return;
    rare_path<"seeking: a search by event time is cut short">();
    for (const std::uint32_t partition : unfound) offsets[partition] = point.ends[partition];
  });
  return offsets;
}

std::optional<Offset> TimeSearch::first_event_in(const StoredFlush& flush,
                                                 const PlacedExtent& placed) {
  if (placed.summary.latest < time_) return std::nullopt;
  if (placed.summary.earliest >= time_ || bytes_read_ >= context_.thresholds.bytes_per_search)
    return placed.first_offset;
  bytes_read_ += format::block_bytes + placed.extent.num_bytes + placed.summary.unpacked_bytes;
  return run(first_event_since, flush, placed);
}

}  // namespace runnel::broker
