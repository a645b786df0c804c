#pragma once

#include "broker/catalog/flush_table.h"
#include "broker/common/model.h"
#include "broker/common/segment_state.h"

namespace runnel::broker {

/// The segments, each with its state and the bounds of its flushes. Only this class changes a
/// state, and a change that may_become() forbids is a CatalogFailure.
class SegmentTable : Table {
 public:
  using Table::Table;

  /// `listener` hears of each topic in which a segment becomes `deleting` or `uploaded`.
  void on_spare_file(std::function<void(TopicKey)> listener) {
    on_spare_file_ = std::move(listener);
  }
  /// Nothing once the segment is forgotten.
  [[nodiscard]] std::optional<SegmentState> state_of(SegmentId segment) const;
  void change(SegmentId segment, SegmentState state) const;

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
  /// The open segments that may have commits past their end, which were made under a mandate.
  [[nodiscard]] std::vector<Tail> mandated_tails() const;

  /// Sync::none.
  void extend(const OpenSegment& segment, FlushIndex flush) const;
  /// The open segments that have a flush before `flush`.
  [[nodiscard]] std::vector<SegmentId> open_before(TopicKey topic, FlushIndex flush) const;
  void seal(SegmentId segment) const;
  /// Whether it has flushes and takes no more, in whichever tier.
  [[nodiscard]] bool is_sealed(SegmentId segment) const;
  /// Whether a flush of the segment that is not deleted has the index `first` or a later one.
  [[nodiscard]] bool has_flush_from(SegmentId segment, FlushIndex first) const;

  // To drop a segment is to mark it as deleting.

  /// Drops the sealed segments between whose bounds no flush can be left. It reads no flushes.
  void drop_emptied(const Topic& topic) const;
  /// Drops a sealed segment if it has no flush left. Returns whether it did.
  bool drop_if_dead(SegmentId segment) const;  // NOLINT(modernize-use-nodiscard)
  void drop_all_of(TopicKey topic) const;
  /// For a writer that can no longer create their files.
  void drop_empty_of(WriterId writer) const;

  // For the Collector.

  [[nodiscard]] std::vector<SegmentId> in_state(TopicKey topic, SegmentState state) const;
  [[nodiscard]] std::vector<TopicKey> topics_with_spare_files() const;
  /// Each comes with the position up to which it is below the floor.
  [[nodiscard]] std::vector<std::pair<SegmentId, FilePosition>> partly_deleted(
      TopicKey topic) const;
  /// The highest id that a segment has ever had.
  [[nodiscard]] SegmentId last_id() const;
  /// Sync::none.
  void forget(SegmentId segment) const;

  // For rewriting.

  [[nodiscard]] SegmentId add_draft(TopicKey topic) const;
  /// Its topic may have been deleted, and the draft with it.
  void drop_draft(SegmentId draft) const;
  void drop_all_drafts() const;
  /// The first flush and the size of the broker's own local segment whose flushes end at `end`.
  [[nodiscard]] std::optional<std::pair<FlushIndex, std::uint64_t>> rewritten_up_to(
      TopicKey topic, FlushIndex end) const;
  /// Follows FlushTable::replace(). The draft takes the place of `old`, and segments that are left
  /// without a flush are dropped. Returns the parts that are no longer needed of those that stay.
  [[nodiscard]] std::vector<format::Replaced> replace(const Topic& topic, const Stretch& old,
                                                      const FlushTable::Copy& copy) const;
  /// Whether none of the segment's flushes has been replaced or deleted.
  [[nodiscard]] bool is_whole(SegmentId segment) const;
  /// Whether more than half of the segment has been freed.
  [[nodiscard]] bool is_hollow(SegmentId segment) const;

  // For the cold tier.

  /// A segment's size, and the bounds of its flushes.
  struct Bounds {
    SegmentId id{};
    FilePosition size{};
    FlushIndex first = 0;
    FlushIndex end = 0;
  };
  /// The oldest sealed segments that have no object, and no flush from `before` on.
  [[nodiscard]] std::vector<Bounds> warm(TopicKey topic, FlushIndex before, std::size_t most) const;
  void begin_upload(const ColdObject& object) const;
  /// The segment no longer names the object, if it still has a row.
  void abandon_upload(const ColdObject& object) const;
  /// For a backup that has all segments as files.
  void detach_all_objects() const;
  /// The segments whose objects still have bytes that a copy has replaced, oldest first.
  [[nodiscard]] std::vector<Bounds> cold_with_remains(const Topic& topic) const;

 private:
  [[nodiscard]] SegmentId insert(TopicKey topic, WriterId writer, SegmentState state) const;
  /// `sql` selects the ids of the segments.
  template <class... Args>
  void change_each(SegmentState state, const char* sql, const Args&... args) const {
    for (const SegmentId segment : catalog_.column<SegmentId>(sql, args...)) change(segment, state);
  }
  template <class... Args>
  [[nodiscard]] bool exists(const char* sql, const Args&... args) const {
    return catalog_.query(sql, args...).step();
  }
  [[nodiscard]] std::vector<Tail> tails(std::string_view condition) const;

  std::function<void(TopicKey)> on_spare_file_;
};

}  // namespace runnel::broker
