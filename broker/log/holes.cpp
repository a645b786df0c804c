#include "broker/log/holes.h"

#include "broker/log/seek.h"
#include "broker/log/stored_batches.h"

namespace runnel::broker {
namespace {

class HoleCount {
 public:
  HoleCount(Context& context, const Topic& topic, std::vector<Offset> firsts, const LogPoint& end)
      : context_{context},
        topic_{topic},
        end_{end},
        next_{std::move(firsts)},
        batches_{context.local_files(), topic} {}

  std::vector<std::uint64_t> run() {
    for (std::uint32_t partition = 0; partition < next_.size(); ++partition) {
      if (next_[partition] < limit(partition)) open_.insert(partition);
    }
    if (open_.empty()) return {};
    holes_.resize(next_.size());
    context_.with_history(topic_.key, [this] {
      Seeker seeker{context_.catalog, topic_};
      FlushIndex first = end_.flush;
      for (const std::uint32_t partition : open_)
        first = std::min(first, seeker.flush_before(partition, next_[partition]));
      context_.catalog.scan_flushes(topic_, first, std::bind_front(&HoleCount::pass, this));
    });
    if (is_cut_short()) return holes_;
    for (const std::uint32_t partition : open_)
      holes_[partition] += limit(partition) - next_[partition];
    return holes_;
  }

 private:
  [[nodiscard]] Offset limit(std::uint32_t partition) const {
    return std::min(topic_.compacted_end(partition), end_.ends[partition]);
  }
  [[nodiscard]] bool is_cut_short() const {
    return extents_seen_ >= context_.thresholds.flushes_per_search;
  }

  bool pass(const StoredFlush& flush) {
    if (flush.index >= end_.flush) return false;
    for (const PlacedExtent& placed : flush.extents) {
      const std::uint32_t partition = placed.extent.partition;
      if (!open_.contains(partition) || placed.end_offset() <= next_[partition]) continue;
      const Offset first = std::exchange(next_[partition], placed.end_offset());
      holes_[partition] += placed.end_offset() - first - records_from(first, flush, placed);
      if (placed.end_offset() >= limit(partition)) open_.erase(partition);
    }
    extents_seen_ += flush.extents.size();
    return !open_.empty() && !is_cut_short();
  }

  // Only the batch itself says on which side of `first` its holes lie.
  std::uint64_t records_from(Offset first, const StoredFlush& flush, const PlacedExtent& placed) {
    const auto most = std::min<Offset>(placed.end_offset() - first, placed.extent.new_records);
    if (first <= placed.first_offset || placed.summary.holes == 0 ||
        bytes_read_ >= context_.thresholds.bytes_per_search || context_.is_cold(flush.segment))
      return most;
    bytes_read_ += format::block_bytes + placed.extent.num_bytes + placed.summary.unpacked_bytes;
    std::uint64_t records = 0;
    const MaybeError failure = failure_of([&] {
      batches_.scan(flush, placed, [&](const FoundRecord& record) {
        if (record.offset >= first) ++records;
        return true;
      });
    });
    return failure ? most : records;
  }

  Context& context_;
  const Topic& topic_;
  const LogPoint& end_;
  std::vector<Offset> next_;
  StoredBatches batches_;
  /// The partitions that may have more holes.
  std::set<std::uint32_t> open_;
  std::vector<std::uint64_t> holes_;
  std::size_t extents_seen_ = 0;
  std::uint64_t bytes_read_ = 0;
};

}  // namespace

std::vector<std::uint64_t> holes_between(Context& context, const Topic& topic,
                                         std::vector<Offset> firsts, const LogPoint& end) try {
  if (topic.compacted_ends.empty()) return {};
  return HoleCount{context, topic, std::move(firsts), end}.run();
} catch (const Error&) {
  // It is damage in the catalog, which has been reported.
  return {};
}

}  // namespace runnel::broker
