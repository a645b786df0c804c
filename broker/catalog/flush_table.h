#pragma once

#include "broker/catalog/catalog.h"
#include "broker/common/model.h"

namespace runnel::broker {

/// Each topic's flushes in commit order, and its checkpoints: the sparse index over them from which
/// seeks and start-up begin.
class FlushTable : Table {
 public:
  using Table::Table;

  /// Sync::none.
  void add(TopicKey topic, const StoredFlush& flush) const;
  /// Visits the flushes from `first` on, in order, while `visit` returns true.
  void scan(const Topic& topic, FlushIndex first,
            const std::function<bool(const StoredFlush&)>& visit) const;
  /// The flush's offsets become a gap. The caller must then add a checkpoint at the head, or the
  /// topic's ends would fall at the next start.
  void drop(TopicKey topic, const StoredFlush& flush) const;
  /// Sync::none. Lowers to `time` the later times of these flushes, and of their checkpoints.
  void cap_times(TopicKey topic, FlushIndex first, FlushIndex last, Timestamp time) const;

  struct Pruned {
    /// Whether any rows are left below the floor.
    bool more = false;
    /// For each segment that stays, where the deleted flushes end.
    std::map<SegmentId, FilePosition> deleted_up_to;
    BytesBySegment bytes;
  };
  /// Sync::none. Deletes up to `most` of the rows below `floor`.
  [[nodiscard]] Pruned prune(TopicKey topic, FlushIndex floor, std::size_t most) const;
  /// The size of the segment's flushes from `first` up to `end` that still have their rows.
  [[nodiscard]] std::uint64_t bytes_in(const Topic& topic, SegmentId segment, FlushIndex first,
                                       FlushIndex end) const;

  struct Copy {
    SegmentId draft{};
    FilePosition end{};
    std::vector<StoredFlush> flushes;
  };
  /// Puts a copy in the place of a stretch, and changes the totals in `topic`, which the caller
  /// must save.
  void replace(Topic& topic, const Stretch& old, const Copy& copy,
               std::uint64_t flushes_per_recount) const;

  /// Sync::none.
  void add_checkpoint(TopicKey topic, const LogPoint& point) const;
  /// The last checkpoint at or before `index`, or the floor if that is later.
  [[nodiscard]] LogPoint checkpoint_before(const Topic& topic, FlushIndex index) const;
  /// The first checkpoint after `index`, or the head.
  [[nodiscard]] LogPoint checkpoint_after(const Topic& topic, FlushIndex index) const;
  /// The point just before flush `index`. The head, the floor and the result of a seek must all
  /// come from here, because only a checkpoint has the offsets that a buffered topic skipped.
  [[nodiscard]] LogPoint point_at(const Topic& topic, FlushIndex index) const;
  /// The point after the topic's last flush.
  [[nodiscard]] LogPoint head_of(const Topic& topic) const;
  /// Reads all of the topic's flushes, to give its checkpoints and its head their `holes`. The
  /// caller must save the topic.
  void count_holes(Topic& topic) const;
};

}  // namespace runnel::broker
