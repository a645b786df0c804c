#include "broker/common/segment_permits.h"

#include <boost/scope_exit.hpp>

namespace runnel::broker {
namespace {

// Beyond this a client loses all its permits to read. A reader that needs one then asks for its
// notifications again.
constexpr std::size_t max_readable_segments = 16'384;

}  // namespace

void SegmentPermits::enter(ClientId client) {
  const std::lock_guard lock{mutex_};
  clients_.try_emplace(client);
}

void SegmentPermits::leave(ClientId client) {
  const std::lock_guard lock{mutex_};
  clients_.erase(client);
}

void SegmentPermits::clear() {
  appends.clear();
  const std::lock_guard lock{mutex_};
  clients_.clear();
}

bool SegmentPermits::is_relayed(ClientId client) {
  const std::lock_guard lock{mutex_};
  return clients_.contains(client);
}

void SegmentPermits::allow_create(ClientId client, const Uuid& topic, SegmentId segment) {
  const std::lock_guard lock{mutex_};
  if (const auto found = clients_.find(client); found != clients_.end())
    found->second.to_create[segment] = topic;
}

void SegmentPermits::revoke_create(ClientId client, SegmentId segment) {
  const std::lock_guard lock{mutex_};
  if (const auto found = clients_.find(client); found != clients_.end())
    found->second.to_create.erase(segment);
}

void SegmentPermits::allow_read(ClientId client, const Uuid& topic, SegmentId segment) {
  const std::lock_guard lock{mutex_};
  const auto found = clients_.find(client);
  if (found == clients_.end()) return;
  TopicsOfSegments& readable = found->second.to_read;
  if (readable.size() >= max_readable_segments) readable.clear();
  readable[segment] = topic;
}

void SegmentPermits::create(ClientId client, SegmentId segment,
                            const std::function<void(const Uuid&)>& create) {
  std::unique_lock lock{mutex_};
  const auto found = clients_.find(client);
  if (found == clients_.end() || !found->second.to_create.contains(segment))
    throw not_granted(segment);
  const Uuid topic = found->second.to_create.extract(segment).mapped();
  ++creations_;
  BOOST_SCOPE_EXIT_ALL(this) { --creations_; };
  lock.unlock();
  create(topic);
}

Uuid SegmentPermits::topic_to_read(ClientId client, SegmentId segment) {
  const std::lock_guard lock{mutex_};
  const auto found = clients_.find(client);
  if (found == clients_.end() || !found->second.to_read.contains(segment))
    throw not_granted(segment);
  return found->second.to_read.at(segment);
}

}  // namespace runnel::broker
