#include "broker/log/holes.h"

#include "broker/log/batch_looks.h"
#include "broker/log/seek.h"

namespace runnel::broker {
namespace {

// The checkpoints say which stretches of the log have holes, and only those stretches are read.
class HoleCount {
 public:
  HoleCount(Context& context, const Topic& topic, std::vector<Offset> firsts,
            std::span<const Offset> ends)
      : context_{context},
        topic_{topic},
        ends_{ends},
        next_{std::move(firsts)},
        seeker_{context.catalog, topic},
        looks_{context, topic},
        holes_(next_.size()) {}

  std::vector<std::uint64_t> run() {
    for (std::uint32_t partition = 0; partition < next_.size(); ++partition) {
      if (next_[partition] < ends_[partition]) open_.insert(partition);
    }
    if (!open_.empty()) context_.with_history(topic_.key, [this] { count(); });
    return holes_;
  }

 private:
  [[nodiscard]] bool goes_on() const {
    return !open_.empty() && rows_seen_ < context_.thresholds.flushes_per_search;
  }

  void count() {
    LogPoint from = seeker_.last_checkpoint_where([this](const LogPoint& point) {
      return std::ranges::all_of(open_, [&](auto one) { return point.ends[one] <= next_[one]; });
    });
    while (goes_on() && from.holes != topic_.head.holes) {
      LogPoint to = context_.flush_table.checkpoint_after(topic_, from.flush);
      ++rows_seen_;
      const bool has_holes = to.holes != from.holes;
      if (!has_holes) {
        to = seeker_.last_checkpoint_where([&](const LogPoint& point) {
          return point.flush < to.flush || point.holes == to.holes;
        });
      } else if (!pass_flushes(from.flush, to.flush)) {
        return;
      }
      for (const std::uint32_t partition : std::vector(open_.begin(), open_.end())) {
        const std::uint64_t passed = move_up(partition, to.ends[partition]);
        if (has_holes) holes_[partition] += passed;
      }
      from = std::move(to);
    }
  }

  // Returns whether the count must go on after those flushes.
  bool pass_flushes(FlushIndex first, FlushIndex end) {
    context_.flush_table.scan(topic_, first, [&](const StoredFlush& flush) {
      if (flush.index >= end) return false;
      for (const PlacedExtent& placed : flush.extents) {
        const std::uint32_t partition = placed.extent.partition;
        if (!open_.contains(partition)) continue;
        const Offset from = next_[partition];
        if (const std::uint64_t passed = move_up(partition, placed.end_offset()); passed > 0)
          holes_[partition] += passed - records_between(from, from + passed, flush, placed);
      }
      rows_seen_ += flush.extents.size();
      return goes_on();
    });
    return goes_on();
  }

  // Returns how many offsets the partition's place has moved.
  std::uint64_t move_up(std::uint32_t partition, Offset to) {
    to = std::clamp(to, next_[partition], ends_[partition]);
    if (to == ends_[partition]) open_.erase(partition);
    return to - std::exchange(next_[partition], to);
  }

  // Only the batch itself says where inside it the holes lie.
  std::uint64_t records_between(Offset first, Offset end, const StoredFlush& flush,
                                const PlacedExtent& placed) {
    first = std::clamp(placed.first_offset, first, end);
    const auto most = std::min<Offset>(end - first, placed.extent.new_records);
    const bool is_whole = first == placed.first_offset && end == placed.end_offset();
    if (most == 0 || is_whole || placed.summary.holes == 0) return most;
    std::uint64_t records = 0;
    bool has_looked = false;
    std::ignore = attempt([&] {
      has_looked = looks_.scan(flush, placed, [&](const FoundRecord& record) {
        if (record.offset >= first && record.offset < end) ++records;
        return record.offset < end;
      });
    });
    return has_looked ? records : most;
  }

  Context& context_;
  const Topic& topic_;
  std::span<const Offset> ends_;
  std::vector<Offset> next_;
  Seeker seeker_;
  BatchLooks looks_;
  /// The partitions that may have more holes.
  std::set<std::uint32_t> open_;
  std::vector<std::uint64_t> holes_;
  std::size_t rows_seen_ = 0;
};

}  // namespace

std::vector<std::uint64_t> holes_between(Context& context, const Topic& topic,
                                         std::vector<Offset> firsts,
                                         std::span<const Offset> ends) try {
  if (topic.head.holes == topic.floor.holes) return std::vector<std::uint64_t>(ends.size());
  return HoleCount{context, topic, std::move(firsts), ends}.run();
} catch (const Error&) {
  // with_history() has reported the damage in the catalog, and the count may be too low.
  return std::vector<std::uint64_t>(ends.size());
}

}  // namespace runnel::broker
