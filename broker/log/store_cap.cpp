#include "broker/log/store_cap.h"

#include "stream/base/logging.h"

namespace runnel::broker {
namespace {

// A topic may be at most this many times the size of the free room. So one topic alone gets 95% of
// the cap.
constexpr std::uint64_t most_size_per_room = 19;

}  // namespace

StoreCap::StoreCap(Context& context, Topics& topics)
    : appends_{context.permits.appends}, max_bytes_{context.config.max_bytes} {
  if (max_bytes_ == 0) return;
  appends_.set_cap(max_bytes_, 0);
  using enum TopicChange;
  topics.on({flushed, floor_raised, rewritten, cold_bytes_changed},
            std::bind_front(&StoreCap::count, this));
  topics.on({deleting}, std::bind_front(&StoreCap::forget, this));
  for (const auto& [key, topic] : topics.all()) count(topic);
}

void StoreCap::count(const Topic& topic) {
  if (max_bytes_ == 0) return;
  total_ += topic.local_bytes() - std::exchange(sizes_[topic.key], topic.local_bytes());
  appends_.set_cap(max_bytes_, total_);
}

void StoreCap::forget(const Topic& topic) {
  if (const auto size = sizes_.extract(topic.key))
    appends_.set_cap(max_bytes_, total_ -= size.mapped());
  refused_.erase(topic.key);
}

std::uint64_t StoreCap::room_for(const Topic& topic) const {
  if (max_bytes_ == 0) return UINT64_MAX;
  const std::uint64_t free =
      max_bytes_ - std::min(max_bytes_, total_ + topic.local_bytes() / most_size_per_room);
  return free - free / (most_size_per_room + 1);
}

bool StoreCap::admits(const Topic& topic, std::uint64_t bytes) const {
  return max_bytes_ == 0 ||
         total_ + bytes + (topic.local_bytes() + bytes) / most_size_per_room <= max_bytes_;
}

// Writers fill their files before they ask, so a topic that is refused must get no new ones.
void StoreCap::require_room(const Topic& topic, std::uint64_t bytes) {
  const auto before = refused_.find(topic.key);
  if (bytes == 0 && before != refused_.end()) bytes = before->second;
  if (admits(topic, bytes)) {
    refused_.erase(topic.key);
    return;
  }
  rare_path<"cap: a topic is refused">();
  const Error refusal = make_error(
      ErrorCode::disk_full,
      "topic {} takes no more: it has {} bytes, and the store {} of its cap of {}. Delete records, "
      "or raise the broker's cap",
      quote(topic.name), topic.local_bytes(), total_, max_bytes_);
  // The remembered size is bounded by the topic's own, so that one huge flush does not lock a small
  // topic out.
  if (refused_.insert_or_assign(topic.key, std::min(bytes, topic.local_bytes())).second)
    log(LogLevel::warning, "{}", refusal.what());
  throw Error{refusal};
}

}  // namespace runnel::broker
