#pragma once

#include <deque>

#include "broker/catalog/segment_table.h"
#include "broker/common/object_marks.h"
#include "broker/log/topics.h"

namespace runnel::broker {

/// Keeps the catalog, the index and the topics' totals in step as objects come and go.
class ColdObjects {
 public:
  /// Throws if the catalog has objects that this broker could not reach.
  ColdObjects(Context& context, Topics& topics);

  /// Gives the object its row, which must be synced before the upload starts.
  StoredObject begin(const Topic& topic, const SegmentTable::Bounds& segment);
  /// The upload has passed its check. `live_bytes` must be the size of the flushes that were
  /// checked, and `flushes` must enclose all of the segment's flushes that are not deleted.
  void accept(StoredObject object, std::pair<FlushIndex, FlushIndex> flushes);
  /// The upload has failed. The caller must have the object deleted.
  void abandon(const StoredObject& object);
  /// These bytes of flushes were deleted or replaced.
  void shrink(Topic& topic, const BytesBySegment& bytes);
  /// Leaves the mark by which a salvage knows the object of an uploaded segment. It may throw.
  void mark_object_of(SegmentId segment) const { marks_.add(cold_->index.find(segment).value()); }
  /// Call it before a segment is forgotten.
  void release_object_of(SegmentId segment);
  /// The object has been deleted.
  void forget(const StoredObject& object);
  /// Whether cold segments are yet to be checked for having no flush left.
  [[nodiscard]] bool may_have_dead_segments() const { return checks_.has_due_work(); }

  /// Whether failed uploads of the segment are yet to be deleted. The next upload waits for that,
  /// or each could leave another copy behind.
  [[nodiscard]] bool has_leftovers(SegmentId segment) const {
    return leftovers_.lower_bound({segment, 0}) != leftovers_.upper_bound({segment, UINT64_MAX});
  }
  [[nodiscard]] bool has_any_leftovers() const { return !leftovers_.empty(); }
  /// Whether objects of the topic are yet to be deleted. Those that a copy of the store needs do
  /// not count.
  [[nodiscard]] bool awaits_deletions(TopicKey topic) const {
    return awaited_.lower_bound({topic, 0}) != awaited_.upper_bound({topic, UINT64_MAX});
  }
  [[nodiscard]] bool awaits_any_deletion() const { return !awaited_.empty(); }
  /// The object is deleted, or stays for a copy. Returns whether it was still awaited.
  bool stop_awaiting(const StoredObject& object);

  /// The ids of the objects that are readable or being uploaded, whoever owns them.
  [[nodiscard]] const std::set<std::uint64_t>& needed() const { return needed_; }
  /// Whether readable objects have come or gone since the last call.
  bool take_news() { return std::exchange(has_news_, false); }
  /// For a broker with no cold store: what to say if a topic should have one, or else nothing.
  [[nodiscard]] std::string complaint() const;

  /// The objects that this store no longer needs, and a copy of it may. The ClaimKeeper takes them.
  std::deque<StoredObject> released;

 private:
  void check_location(std::vector<StoredObject>& objects);
  void require_moved(const std::vector<StoredObject>& objects);
  void take_up(StoredObject& object);
  void mark_all(const std::vector<StoredObject>& objects) const;
  void recount(StoredObject& object, std::pair<FlushIndex, FlushIndex> flushes);
  void verify(StoredObject& object);
  void enter(const StoredObject& object);
  void drop_if_dead(SegmentId segment);
  /// Returns false for an object that another store owns, which must stay.
  bool await_deletion(const StoredObject& object);
  void add_bytes(TopicKey key, std::uint64_t difference);
  std::optional<StoredObject> readable_object_of(SegmentId segment);

  Context& context_;
  Topics& topics_;
  std::vector<TopicKey> stranded_;
  ColdStore* const cold_ = context_.config.cold.get();
  ObjectMarks marks_{context_.loop.disk(), context_.config.data_directory};
  std::set<std::uint64_t> needed_;
  /// The segments that are being uploaded, and whether they have lost flushes meanwhile.
  std::map<SegmentId, bool> uploads_;
  /// For the cold segments that may have no flush left.
  Chore<SegmentId> checks_{
      context_.scheduler, std::bind_front(&ColdObjects::drop_if_dead, this), {.per_round = 16}};
  /// The ids of the objects that are to be deleted, by topic, and of the unfinished ones among
  /// them, by segment.
  std::set<std::pair<TopicKey, std::uint64_t>> awaited_;
  std::set<std::pair<SegmentId, std::uint64_t>> leftovers_;
  bool has_news_ = false;
};

}  // namespace runnel::broker
