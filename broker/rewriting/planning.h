#pragma once

#include "broker/catalog/segment_table.h"
#include "broker/log/writers.h"
#include "broker/rewriting/segment_copy.h"

namespace runnel::broker {

/// Decides what of a topic is worth rewriting. It reads the catalog, and changes nothing.
class RewritePlanner {
 public:
  RewritePlanner(Context& context, Writers& writers, const Topic& topic)
      : context_{context}, writers_{writers}, topic_{topic} {}

  /// As many flushes from `first` up to `limit` as one new segment takes.
  Stretch stretch_from(FlushIndex first, FlushIndex limit);
  /// Shortens the stretch to `most` cold bytes, but leaves at least one flush. Returns how many
  /// cold bytes it has then.
  std::uint64_t limit_cold_bytes(Stretch& stretch, std::uint64_t most) const;

  /// Shortens the stretch, but not to nothing, so that it does not end inside an object. Once a
  /// part of an object is rewritten all of it must be, and so each object would bring back the
  /// next.
  void end_between_objects(Stretch& stretch) const;

  struct Merge {
    Stretch stretch;
    /// Whether a copy is worth making. If not, the stretch counts as merged as it is.
    bool pays = false;
  };
  /// The next stretch to merge below `limit`, or nothing if too few flushes have gathered. While
  /// flushes are left below `wanted`, it takes just those, however few.
  std::optional<Merge> next_merge(FlushIndex wanted, FlushIndex limit);
  [[nodiscard]] bool has_old_tombstones() const;
  /// The flushes below the result are old enough to be compacted unasked.
  FlushIndex compaction_limit();
  bool is_worth_compacting(FlushIndex limit);
  /// The objects that keep replaced records, apart from those that damage may hold in place.
  [[nodiscard]] std::vector<SegmentTable::Bounds> objects_to_sweep() const;
  /// `are_compacted` says that the flushes are compacted by this copy, so that no later compaction
  /// waits for them to age.
  [[nodiscard]] SegmentCopy::Rules copy_rules(bool are_compacted = false) const;
  [[nodiscard]] bool is_due_to_go_cold(const Stretch& stretch) const;

 private:
  [[nodiscard]] std::uint64_t segment_bytes() const;
  /// Adds to the stretch the broker's own small segments that lie just before it.
  void take_in_earlier_copies(Stretch& stretch, std::uint64_t bytes);

  Context& context_;
  Writers& writers_;
  const Topic& topic_;
};

}  // namespace runnel::broker
