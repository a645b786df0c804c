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

  /// As much from `first` up to `limit` as one new segment takes.
  Stretch stretch_from(FlushIndex first, FlushIndex limit);
  /// Shortens it, but not to nothing, and returns how many cold bytes it has then.
  std::uint64_t limit_cold_bytes(Stretch& stretch, std::uint64_t most) const;

  /// Shortens it, but not to nothing, so that it does not end inside an object. Once a part of an
  /// object is rewritten all of it must be, and so each object would bring back the next.
  void end_between_objects(Stretch& stretch) const;

  struct Merge {
    Stretch stretch;
    /// Otherwise it is to be passed over for good.
    bool pays = false;
  };
  /// Of the flushes below `limit`. Nothing if too little has gathered. That is never so while any
  /// flush is left below `wanted`, and then it takes only those.
  std::optional<Merge> next_merge(FlushIndex wanted, FlushIndex limit);
  [[nodiscard]] bool has_old_tombstones() const;
  /// The flushes below it are old enough to be compacted unasked.
  FlushIndex compaction_limit();
  bool is_worth_compacting(FlushIndex limit);
  /// The objects that keep replaced records, apart from those that damage may hold in place.
  [[nodiscard]] std::vector<SegmentTable::Bounds> objects_to_sweep() const;
  /// `are_compacted` is for flushes that no later compaction has to wait for.
  [[nodiscard]] SegmentCopy::Rules copy_rules(bool are_compacted = false) const;
  [[nodiscard]] bool is_due_to_go_cold(const Stretch& stretch) const;

 private:
  [[nodiscard]] std::uint64_t segment_bytes() const;
  /// Adds the broker's own small segments that lie just before it.
  void take_in_earlier_copies(Stretch& stretch, std::uint64_t bytes);

  Context& context_;
  Writers& writers_;
  const Topic& topic_;
};

}  // namespace runnel::broker
