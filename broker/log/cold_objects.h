#pragma once

#include <deque>

#include "broker/log/topics.h"

namespace runnel::broker {

/// Keeps the catalog, the index and the topics' totals in step as objects come and go.
class ColdObjects {
 public:
  /// Throws if the catalog has objects that this broker could not reach. `changed` hears of a topic
  /// whose cold bytes have changed.
  ColdObjects(Context& context, Topics& topics, std::function<void(const Topic&)> changed);

  /// The upload must wait for the next commit.
  StoredObject begin(const Topic& topic, const Catalog::WarmSegment& segment);
  void accept(StoredObject object);
  void abandon(StoredObject object);
  void file_removed(SegmentId segment);
  /// These bytes of flushes were deleted or replaced.
  void shrink(Topic& topic, const BytesBySegment& bytes);
  /// Call it before the segment is forgotten.
  void segment_gone(SegmentId segment);
  /// Whether the segment is cold, and at least half of its object is in use.
  bool is_worth_keeping(SegmentId segment);

  /// Until those are deleted, each new upload could add another copy.
  [[nodiscard]] bool has_leftovers(SegmentId segment) const {
    return leftovers.lower_bound({segment, 0}) != leftovers.upper_bound({segment, UINT64_MAX});
  }
  /// For a broker with no cold store: what to say if a topic should have one, or else nothing.
  [[nodiscard]] std::string complaint() const;

  // Work for others, which must wait for the next commit.

  std::deque<StoredObject> with_files;
  std::deque<StoredObject> doomed;
  /// The abandoned objects that have not been deleted once, by segment and id.
  std::set<std::pair<SegmentId, std::uint64_t>> leftovers;

 private:
  void check_location(std::vector<StoredObject>& objects);
  void require_moved(const std::vector<StoredObject>& objects);
  void take_up(StoredObject& object);
  void enter(const StoredObject& object);
  void doom(StoredObject object, ObjectState state);
  void queue_for_deletion(const StoredObject& object);
  void add_bytes(TopicKey key, std::uint64_t difference);
  std::optional<StoredObject> readable_object_of(SegmentId segment);

  Context& context_;
  Topics& topics_;
  std::function<void(const Topic&)> changed_;
  std::vector<TopicKey> stranded_;
  ColdStore* const cold_ = context_.config.cold.get();
};

}  // namespace runnel::broker
