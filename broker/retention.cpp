#include "broker/retention.h"

#include <algorithm>

namespace runnel::broker {
namespace {

constexpr std::size_t flushes_per_trim = 2048;
constexpr int topics_per_step = 16;

}  // namespace

Retention::Retention(Context& context, Topics& topics, const Groups& groups, RaiseFloor raise_floor)
    : context_{context}, topics_{topics}, groups_{groups}, raise_floor_{std::move(raise_floor)} {
  changed_all();
}

void Retention::changed(const Topic& topic) {
  if (topic.retain_bytes > 0 || topic.retain_ms > 0 || topic.retain_until_acked)
    next_look_[topic.key] = Timestamp::min();
}

void Retention::changed_all() {
  for (const auto& [key, topic] : topics_.all()) changed(topic);
}

void Retention::tick(Timestamp now) {
  now_ = now;
  std::erase_if(next_look_, [&](const auto& entry) {
    if (entry.second <= now) due_.insert(entry.first);
    return entry.second <= now;
  });
}

bool Retention::step() {
  if (due_.empty()) return false;
  for (int count = 0; count < topics_per_step && !due_.empty(); ++count) {
    Topic* const topic = topics_.find(*due_.begin());
    if (topic != nullptr && trim(*topic)) break;
    due_.erase(due_.begin());
  }
  return true;
}

bool Retention::trim(Topic& topic) {
  const std::vector<Offset> acked =
      topic.retain_until_acked ? groups_.lowest_positions(topic) : std::vector<Offset>{};
  const auto is_acked = [&](const PlacedExtent& placed) {
    return placed.end_offset() <= acked[placed.extent.partition];
  };
  Mark floor = topic.floor;
  std::size_t removed = 0;
  context_.catalog.scan_flushes(topic, floor.flush, [&](const StoredFlush& flush) {
    const Timestamp expiry = flush.time + std::chrono::milliseconds{topic.retain_ms};
    const bool goes = (topic.retain_ms > 0 && expiry <= now_) ||
                      (topic.retain_bytes > 0 &&
                       topic.head.bytes - floor.bytes - flush.bytes() >= topic.retain_bytes) ||
                      (!acked.empty() && std::ranges::all_of(flush.extents, is_acked));
    if (!goes && topic.retain_ms > 0) next_look_.try_emplace(topic.key, expiry);
    if (goes) floor.pass(flush);
    return goes && ++removed < flushes_per_trim;
  });
  if (removed > 0) raise_floor_(topic, floor.flush == topic.head.flush ? topic.head : floor);
  return removed == flushes_per_trim;
}

}  // namespace runnel::broker
