#include "broker/log/holes_ahead.h"

#include "broker/log/seek.h"

namespace runnel::broker {

std::vector<std::uint64_t> holes_ahead(Context& context, const Topic& topic,
                                       std::vector<Offset> firsts) try {
  std::set<std::uint32_t> open;
  for (std::uint32_t partition = 0; partition < firsts.size(); ++partition) {
    if (firsts[partition] < topic.compacted_end(partition)) open.insert(partition);
  }
  if (open.empty()) return {};
  std::vector<std::uint64_t> holes(firsts.size());
  std::size_t batches = 0;
  const auto count = [&](const StoredFlush& flush) {
    for (const PlacedExtent& placed : flush.extents) {
      const std::uint32_t partition = placed.extent.partition;
      if (!open.contains(partition) || placed.end_offset() <= firsts[partition]) continue;
      const Offset passed =
          placed.end_offset() - std::exchange(firsts[partition], placed.end_offset());
      holes[partition] += passed - std::min<Offset>(passed, placed.extent.new_records);
      if (placed.end_offset() >= topic.compacted_end(partition)) open.erase(partition);
    }
    batches += flush.extents.size();
    return !open.empty() && batches < context.thresholds.flushes_per_search;
  };
  context.with_history(topic.key, [&] {
    Seeker seeker{context.catalog, topic};
    FlushIndex first = topic.head.flush;
    for (const std::uint32_t partition : open)
      first = std::min(first, seeker.flush_before(partition, firsts[partition]));
    context.catalog.scan_flushes(topic, first, count);
  });
  if (batches >= context.thresholds.flushes_per_search) return holes;
  // Format 2 let compaction remove a partition's last records too.
  for (const std::uint32_t partition : open)
    holes[partition] += topic.compacted_end(partition) - firsts[partition];
  return holes;
} catch (const Error&) {
  // It is damage in the catalog, which has been reported.
  return {};
}

}  // namespace runnel::broker
