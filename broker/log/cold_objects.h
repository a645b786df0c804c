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

  /// The upload must wait for the next commit.
  StoredObject begin(const Topic& topic, const SegmentTable::Warm& segment);
  /// Its `live_bytes` must be those of the flushes that were checked. None of its flushes lies
  /// outside `flushes`, but for deleted ones.
  void accept(StoredObject object, std::pair<FlushIndex, FlushIndex> flushes);
  void abandon(StoredObject object);
  void file_removed(SegmentId segment);
  /// These bytes of flushes were deleted or replaced.
  void shrink(Topic& topic, const BytesBySegment& bytes);
  /// Call it before the segment is forgotten.
  void segment_gone(SegmentId segment);
  /// The object is deleted.
  void forget(const StoredObject& object);
  /// Marks some of the cold segments that have no flush left as deleting. Returns whether it has.
  bool drop_dead_segments();
  [[nodiscard]] bool may_have_dead_segments() const { return !suspects_.empty(); }

  /// Until those are deleted, each new upload could add another copy.
  [[nodiscard]] bool has_leftovers(SegmentId segment) const {
    return leftovers_.lower_bound({segment, 0}) != leftovers_.upper_bound({segment, UINT64_MAX});
  }
  [[nodiscard]] bool has_any_leftovers() const { return !leftovers_.empty(); }
  /// Whether objects of the topic are to be deleted, and neither are so yet nor stay for a copy.
  [[nodiscard]] bool awaits_deletions(TopicKey topic) const {
    return awaited_.lower_bound({topic, 0}) != awaited_.upper_bound({topic, UINT64_MAX});
  }
  [[nodiscard]] bool awaits_any_deletion() const { return !awaited_.empty(); }
  /// The object is deleted, or stays for a copy. Returns whether it was still awaited.
  bool stop_awaiting(const StoredObject& object);

  /// The ids of the objects that are readable or being uploaded, whoever owns them.
  [[nodiscard]] const std::set<std::uint64_t>& needed() const { return needed_; }
  /// Whether readable ones have come or gone since the last call.
  bool take_news() { return std::exchange(has_news_, false); }
  [[nodiscard]] const ObjectMarks& marks() const { return marks_; }
  /// For a broker with no cold store: what to say if a topic should have one, or else nothing.
  [[nodiscard]] std::string complaint() const;

  // Work for others, which must wait for the next commit.

  std::deque<StoredObject> with_files;
  /// No store can need these: this broker has seen their uploads fail.
  std::deque<StoredObject> failed;
  /// This store does not need these, but a copy of it may.
  std::deque<StoredObject> released;

 private:
  void check_location(std::vector<StoredObject>& objects);
  void require_moved(const std::vector<StoredObject>& objects);
  void take_up(StoredObject& object);
  void mark_all(const std::vector<StoredObject>& objects) const;
  void recount(StoredObject& object, std::pair<FlushIndex, FlushIndex> flushes);
  void verify(StoredObject& object);
  void enter(const StoredObject& object);
  void doom(StoredObject& object, ObjectState state, std::deque<StoredObject>& queue);
  void queue_for_deletion(const StoredObject& object, std::deque<StoredObject>& queue);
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
  /// Cold segments that may have no flush left.
  std::set<std::pair<TopicKey, SegmentId>> suspects_;
  /// With their ids: the objects that are to be deleted, and the abandoned ones among them.
  std::set<std::pair<TopicKey, std::uint64_t>> awaited_;
  std::set<std::pair<SegmentId, std::uint64_t>> leftovers_;
  bool has_news_ = false;
};

}  // namespace runnel::broker
