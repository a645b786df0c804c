#pragma once

#include "broker/catalog/catalog.h"
#include "broker/common/model.h"

namespace runnel::broker {

/// The segments, each with its state and the bounds of its flushes.
class SegmentTable : Table {
 public:
  using Table::Table;

  [[nodiscard]] SegmentId add(TopicKey topic, WriterId writer) const;
  [[nodiscard]] std::vector<OpenSegment> all_open() const;
  [[nodiscard]] std::vector<SegmentId> of_topic(TopicKey topic) const;
  [[nodiscard]] std::vector<SegmentId> flushed_since(TopicKey topic, FlushIndex first) const;
  /// Where the committed bytes end, in each segment that has any and is not being deleted.
  [[nodiscard]] std::vector<std::pair<SegmentId, FilePosition>> committed_ends(
      TopicKey topic) const;

  struct Tail {
    Uuid topic;
    SegmentId segment{};
    FilePosition end{};
    /// The last sequence that the segment's writer has committed.
    std::uint64_t last_sequence = 0;
  };
  /// The open segments of durable topics.
  [[nodiscard]] std::vector<Tail> durable_tails() const;
  /// The open segments that may have commits past their end, which were made under a lease.
  [[nodiscard]] std::vector<Tail> leased_tails() const;

  /// Sync::none.
  void extend(const OpenSegment& segment, FlushIndex flush) const;
  /// The open segments that have a flush before `flush`.
  [[nodiscard]] std::vector<SegmentId> open_before(TopicKey topic, FlushIndex flush) const;
  void seal(SegmentId segment) const;
  [[nodiscard]] bool is_sealed(SegmentId segment) const;
  /// Marks as deleting the sealed segments that are wholly below the topic's floor.
  void mark_deleting(const Topic& topic) const;
  /// Marks a sealed segment as deleting if it has no flush left. Returns whether it did.
  bool drop_if_dead(SegmentId segment) const;  // NOLINT(modernize-use-nodiscard)
  /// The segments that are marked as deleting, topic by topic.
  [[nodiscard]] std::vector<std::pair<Uuid, SegmentId>> all_deleting() const;
  /// Each comes with the position up to which it is below the floor.
  [[nodiscard]] std::vector<std::pair<SegmentId, FilePosition>> partly_deleted(
      TopicKey topic) const;
  /// The highest id that a segment has ever had.
  [[nodiscard]] SegmentId last_id() const;
  /// Sync::none.
  void forget(SegmentId segment) const;

  // For rewriting. A draft is a segment of the broker's own that has no flushes yet.

  [[nodiscard]] SegmentId add_draft(TopicKey topic) const;
  void drop_draft(SegmentId draft) const;
  void drop_all_drafts() const;
  /// The first flush and the size of the broker's own local segment whose flushes end at `end`.
  [[nodiscard]] std::optional<std::pair<FlushIndex, std::uint64_t>> rewritten_up_to(
      TopicKey topic, FlushIndex end) const;
  /// Takes the flushes of `old` out of their segments. Returns the parts that are no longer needed
  /// of the segments that stay.
  [[nodiscard]] std::vector<format::Replaced> release(const Topic& topic, const Stretch& old) const;
  /// Whether none of the segment's flushes has been replaced or deleted.
  [[nodiscard]] bool is_whole(SegmentId segment) const;
  /// Whether more than half of the segment has been freed.
  [[nodiscard]] bool is_hollow(SegmentId segment) const;
  [[nodiscard]] bool has_flush_from(SegmentId segment, FlushIndex first) const;

  // For the cold tier.

  struct Warm {
    SegmentId id{};
    FilePosition end{};
    FlushIndex first_flush = 0;
    FlushIndex last_flush = 0;
  };
  /// The oldest sealed segments that have no object, and no flush from `before` on.
  [[nodiscard]] std::vector<Warm> warm(TopicKey topic, FlushIndex before, std::size_t most) const;
  struct Bounds {
    SegmentId id{};
    FlushIndex first = 0;
    FlushIndex end = 0;
  };
  /// The segments whose objects still have bytes that a copy has replaced, oldest first.
  [[nodiscard]] std::vector<Bounds> cold_with_remains(const Topic& topic) const;

 private:
  [[nodiscard]] std::vector<Tail> tails(std::string_view condition) const;
};

}  // namespace runnel::broker
