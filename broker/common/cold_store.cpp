#include "broker/common/cold_store.h"

#include <charconv>

namespace runnel::broker {
namespace {

constexpr Duration slow_fetch = 5s;

}  // namespace

std::optional<ColdObject> ColdObject::named(std::string_view name) {
  const std::size_t dash = name.find('-');
  if (dash == std::string_view::npos) return std::nullopt;
  std::uint64_t number = 0;
  ColdObject object;
  std::from_chars(name.begin(), name.begin() + dash, number);
  std::from_chars(name.begin() + dash + 1, name.end(), object.id, 16);
  object.segment = SegmentId{number};
  return object.name() == name ? std::optional{object} : std::nullopt;
}

std::string ColdObject::name() const { return fmt::format("{:012}-{:016x}", raw(segment), id); }

std::string ColdObject::key() const { return fmt::format("{}/{}.seg", topic.to_string(), name()); }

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
    Result<> result = attempt(std::exchange(work, nullptr));
    loop.post([done = std::move(done), result = std::move(result)] { done(result); });
  });
}

std::size_t ColdStore::fetch(const ColdObject& object, FilePosition position,
                             std::span<char> bytes) {
  if (raw(position) >= object.size) return 0;
  bytes = bytes.first(std::min(bytes.size(), object.size - raw(position)));
  std::unique_lock lock{mutex_};
  const auto running = running_since_.insert(deadline_after({}));
  lock.unlock();
  std::size_t count = 0;
  const Result<> fetched =
      attempt([&] { count = objects->get(object.key(), raw(position), bytes); });
  lock.lock();
  if (running_since_.extract(running).value() < deadline_after(-slow_fetch) && fetched)
    slow_until_ = deadline_after(slow_fetch);
  if (failed_with(fetched, ErrorCode::cold_store_unavailable))
    failed_read_ = {object.key(), fetched.error()};
  if (!fetched) throw Error{fetched.error()};
  ++fetches;
  fetched_bytes += count;
  return count;
}

bool ColdStore::is_slow() const {
  const std::lock_guard lock{mutex_};
  return deadline_after({}) < slow_until_ ||
         (!running_since_.empty() && *running_since_.begin() < deadline_after(-slow_fetch));
}

Error ColdStore::slowness() const {
  return make_error(ErrorCode::cold_store_unavailable, "the cold store {} takes seconds to answer",
                    settings.location);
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
