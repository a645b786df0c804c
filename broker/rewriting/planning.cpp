#include "broker/rewriting/planning.h"

#include "broker/log/seek.h"

namespace runnel::broker {
namespace {

// Retention deletes a merged flush as a whole, so it keeps up to this part more than it was told.
constexpr std::uint64_t flushes_per_retention = 16;
constexpr std::uint64_t small_files_per_segment = 64;

}  // namespace

std::uint64_t RewritePlanner::segment_bytes() const {
  return std::min(context_.thresholds.bytes_per_rewrite, topic_.segment_bytes);
}

SegmentCopy::Rules RewritePlanner::copy_rules(bool are_compacted) const {
  const Thresholds& thresholds = context_.thresholds;
  SegmentCopy::Rules rules{
      .flush_bytes = std::clamp(topic_.partitions() * thresholds.merged_batch_bytes,
                                thresholds.merged_flush_bytes, 16 * thresholds.merged_flush_bytes),
      .longest_span = std::chrono::days{1},
      .boundary = topic_.tombstones_before,
      .ends = topic_.head.ends};
  if (topic_.retain_bytes > 0)
    rules.flush_bytes =
        std::min(rules.flush_bytes, topic_.retain_bytes / flushes_per_retention + 1);
  if (topic_.retain_age > 0s)
    rules.longest_span =
        std::min<Duration>(rules.longest_span, topic_.retain_age / flushes_per_retention);
  // A flush waits for compaction until its newest record is old enough.
  if (topic_.compact && topic_.compact_after > 0s && !are_compacted)
    rules.longest_span = std::min<Duration>(rules.longest_span, topic_.compact_after);
  return rules;
}

Stretch RewritePlanner::stretch_from(FlushIndex first, FlushIndex limit) {
  Stretch stretch{first, limit};
  std::uint64_t bytes = 0;
  context_.flush_table.scan(topic_, first, [&](const StoredFlush& flush) {
    if (flush.index >= limit) return false;
    if (bytes >= segment_bytes() ||
        stretch.flushes.size() >= context_.thresholds.flushes_per_rewrite) {
      stretch.end = stretch.flushes.back().index + 1;
      return false;
    }
    bytes += stretch.flushes.emplace_back(flush).plain_bytes();
    return true;
  });
  return stretch;
}

std::uint64_t RewritePlanner::limit_cold_bytes(Stretch& stretch, std::uint64_t most) const {
  std::uint64_t bytes = 0;
  for (auto next = stretch.flushes.begin(); next != stretch.flushes.end(); ++next) {
    if (!context_.is_cold(next->segment)) continue;
    if (next != stretch.flushes.begin() && bytes + next->bytes() > most) {
      stretch.flushes.erase(next, stretch.flushes.end());
      stretch.end = stretch.flushes.back().index + 1;
      break;
    }
    bytes += next->bytes();
  }
  return bytes;
}

void RewritePlanner::end_between_objects(Stretch& stretch) const {
  if (stretch.flushes.empty()) return;
  const SegmentId last = stretch.flushes.back().segment;
  const auto others = std::find_if(stretch.flushes.rbegin(), stretch.flushes.rend(),
                                   [&](const StoredFlush& flush) { return flush.segment != last; });
  if (others == stretch.flushes.rend() || !context_.is_cold(last) ||
      !context_.segment_table.has_flush_from(last, stretch.end))
    return;
  stretch.end = others->index + 1;
  stretch.flushes.erase(others.base(), stretch.flushes.end());
}

std::optional<RewritePlanner::Merge> RewritePlanner::next_merge(FlushIndex wanted,
                                                                FlushIndex limit) {
  const Thresholds& thresholds = context_.thresholds;
  const FlushIndex first = std::max(topic_.merged, topic_.floor.flush);
  // Until it is synced, a buffered flush may yet be dropped.
  if (topic_.buffered) limit = std::min(limit, topic_.synced);
  const bool asked_for = first < wanted;
  if (asked_for) limit = std::min(limit, wanted);
  if (first + (asked_for ? 1 : thresholds.least_flushes_to_merge) > limit) return std::nullopt;

  Merge merge{stretch_from(first, limit)};
  const std::vector<StoredFlush>& flushes = merge.stretch.flushes;
  std::uint64_t bytes = 0;
  std::uint64_t batches = 0;
  std::set<SegmentId> closed_files;
  for (const StoredFlush& flush : flushes) {
    bytes += flush.plain_bytes();
    batches += flush.extents.size();
    if (writers_.find_segment(flush.segment) == nullptr) closed_files.insert(flush.segment);
  }
  const bool has_small_flushes = bytes < batches * thresholds.merged_batch_bytes &&
                                 bytes < flushes.size() * (copy_rules().flush_bytes / 4);
  const bool has_small_files =
      bytes < closed_files.size() * (segment_bytes() / small_files_per_segment);
  const bool meets_damage = topic_.has_damage() && first < topic_.damage.end;
  if (has_small_flushes || has_small_files) {
    // The copy would end at the damage again, and so get no further.
    if (!meets_damage) take_in_earlier_copies(merge.stretch, bytes);
    merge.pays = flushes.size() > 1;
  }
  // A file that is mostly a hole is merged before it goes cold, because its object would store the
  // hole as zeros.
  const auto is_hollow = [this](SegmentId file) { return context_.segment_table.is_hollow(file); };
  if (topic_.cold_after > 0s && std::ranges::any_of(closed_files, is_hollow)) merge.pays = true;
  // Only a copy shows whether damage has been repaired.
  if (meets_damage) merge.pays = true;
  return merge;
}

// An earlier copy is taken in only if it is at most twice the size of the rest. So a record is
// copied a few times, and a topic has a few files.
void RewritePlanner::take_in_earlier_copies(Stretch& stretch, std::uint64_t bytes) {
  while (const auto earlier = context_.segment_table.rewritten_up_to(topic_.key, stretch.first)) {
    const auto [first, size] = *earlier;
    if (first < topic_.floor.flush || size > 2 * bytes + format::block_bytes ||
        size + bytes > segment_bytes() / 2)
      return;
    const Stretch before = stretch_from(first, stretch.first);
    if (before.end != stretch.first || is_due_to_go_cold(before)) return;
    rare_path<"merging: an earlier copy is taken in">();
    stretch.flushes.insert(stretch.flushes.begin(), before.flushes.begin(), before.flushes.end());
    stretch.first = first;
    bytes += size;
  }
}

// A stretch that is due must be left alone. If it were joined to newer records again and again, it
// would never be old enough to go cold.
bool RewritePlanner::is_due_to_go_cold(const Stretch& stretch) const {
  const Duration age = topic_.cold_after;
  if (age == 0s || stretch.flushes.empty()) return false;
  const StoredFlush& first = stretch.flushes.front();
  return first.time - first.span <= context_.clock.for_age(age) - age;
}

bool RewritePlanner::has_old_tombstones() const {
  const Duration age = topic_.tombstone_age;
  // A key may have an older record in another partition or in a damaged flush, which would come
  // back.
  return topic_.floor.flush >= topic_.grown_at && !topic_.has_damage() &&
         topic_.tombstones_before > 0 &&
         topic_.tombstones_since <= context_.clock.for_age(age) - age;
}

FlushIndex RewritePlanner::compaction_limit() {
  const Duration age = topic_.compact_after;
  if (age == 0s || topic_.compacted >= topic_.head.flush) return topic_.head.flush;
  return Seeker{context_.catalog, topic_}
      .first_flush_after(context_.clock.for_age(age) - age)
      .flush;
}

// A pass also copies all that is compacted already, so it waits until the new bytes are half as
// many.
bool RewritePlanner::is_worth_compacting(FlushIndex limit) {
  if (has_old_tombstones()) return true;
  const FlushIndex first = std::max(topic_.compacted, topic_.floor.flush);
  if (first >= limit) return false;
  const LogPoint edge = context_.flush_table.point_at(topic_, first);
  const std::uint64_t new_bytes = context_.flush_table.point_at(topic_, limit).bytes - edge.bytes;
  const Duration longest = context_.thresholds.longest_uncompacted;
  return new_bytes > 0 && (2 * new_bytes >= edge.bytes - topic_.floor.bytes ||
                           edge.time <= context_.clock.for_age(longest) - longest);
}

std::vector<SegmentTable::Bounds> RewritePlanner::objects_to_sweep() const {
  if (!topic_.compact || !context_.config.cold) return {};
  std::vector<SegmentTable::Bounds> objects = context_.segment_table.cold_with_remains(topic_);
  std::erase_if(objects, [this](const SegmentTable::Bounds& object) {
    return topic_.has_damage() && object.first < topic_.damage.end &&
           object.end > topic_.damage.first;
  });
  return objects;
}

}  // namespace runnel::broker
