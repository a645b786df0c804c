#include "broker/common/cold_store.h"

namespace runnel::broker {

std::string ColdObject::key() const {
  return fmt::format("{}/{:012}-{:016x}.seg", topic.to_string(), raw(segment), id);
}

void ColdIndex::add(const ColdObject& object) {
  const std::lock_guard lock{mutex_};
  objects_[object.segment] = object;
  by_topic_.emplace(object.topic, object.segment);
}

void ColdIndex::remove(const ColdObject& object) {
  const std::lock_guard lock{mutex_};
  objects_.erase(object.segment);
  by_topic_.erase({object.topic, object.segment});
}

void ColdIndex::clear() {
  const std::lock_guard lock{mutex_};
  objects_.clear();
  by_topic_.clear();
}

std::optional<ColdObject> ColdIndex::find(SegmentId segment) const {
  const std::lock_guard lock{mutex_};
  const auto found = objects_.find(segment);
  return found == objects_.end() ? std::nullopt : std::optional{found->second};
}

std::optional<ColdObject> ColdIndex::after(const ColdObject& object) const {
  const std::lock_guard lock{mutex_};
  const auto next = by_topic_.upper_bound({object.topic, object.segment});
  if (next == by_topic_.end() || next->first != object.topic) return std::nullopt;
  return objects_.at(next->second);
}

std::size_t ColdIndex::size() const {
  const std::lock_guard lock{mutex_};
  return objects_.size();
}

void ColdStore::offload(EventLoop& loop, ObjectStore::Lane lane, Task work, DiskDone done) const {
  objects->run(lane, [&loop, work = std::move(work), done = std::move(done)]() mutable {
    MaybeError failure = failure_of(std::exchange(work, nullptr));
    loop.post([done = std::move(done), failure = std::move(failure)] { done(failure); });
  });
}

std::size_t ColdStore::fetch(const ColdObject& object, FilePosition position,
                             std::span<char> bytes) try {
  if (raw(position) >= object.size) return 0;
  const std::size_t count =
      objects->get(object.key(), raw(position),
                   bytes.first(std::min(bytes.size(), object.size - raw(position))));
  ++fetches;
  fetched_bytes += count;
  return count;
} catch (const Error& error) {
  const std::lock_guard lock{mutex_};
  if (error.code() == ErrorCode::cold_store_unavailable) failed_read_ = {object.key(), error};
  throw;
}

std::optional<ColdStore::FailedRead> ColdStore::failed_read() const {
  const std::lock_guard lock{mutex_};
  return failed_read_;
}

void ColdStore::forget_failed_read() {
  const std::lock_guard lock{mutex_};
  failed_read_.reset();
}

}  // namespace runnel::broker
