#include "broker/log/retention.h"

#include <algorithm>

#include "broker/log/seek.h"

namespace runnel::broker {
namespace {

constexpr int topics_per_step = 16;

}  // namespace

Retention::Retention(Context& context, Topics& topics, Acked acked, RaiseFloor raise_floor)
    : context_{context},
      topics_{topics},
      acked_{std::move(acked)},
      raise_floor_{std::move(raise_floor)} {
  changed_all();
}

void Retention::changed(const Topic& topic) {
  if (topic.retain_bytes > 0 || topic.retain_age > 0s || topic.retain_until_acked ||
      !topic.starts.empty())
    next_look_[topic.key] = Timestamp::min();
}

void Retention::changed_all() {
  for (const auto& [key, topic] : topics_.all()) changed(topic);
}

void Retention::copy_ended() {
  due_.merge(held_);
  held_.clear();
}

void Retention::tick() {
  const Timestamp now = context_.loop.wall_time();
  std::erase_if(next_look_, [&](const auto& entry) {
    if (entry.second <= now) due_.insert(entry.first);
    return entry.second <= now;
  });
}

bool Retention::step() {
  if (due_.empty()) return false;
  for (int count = 0; count < topics_per_step && !due_.empty(); ++count) {
    Topic* const topic = topics_.find(*due_.begin());
    if (topic != nullptr && topic->is_being_copied) {
      held_.insert(topic->key);
    } else if (topic != nullptr && trim(*topic)) {
      break;
    }
    due_.erase(due_.begin());
  }
  return true;
}

bool Retention::trim(Topic& topic) {
  const Duration age = topic.retain_age;
  const Timestamp expired = age > 0s ? context_.clock.for_age(age) - age : Timestamp::min();
  std::size_t passed = 0;
  LogPoint floor;
  try {
    floor = context_.with_history(topic.key, [&] { return find_floor(topic, expired, passed); });
  } catch (const Error&) {
    // A later checkpoint will carry the floor over the damage.
    next_look_.try_emplace(topic.key, context_.loop.wall_time() + 10 * context_.config.tick());
    return false;
  }
  if (floor.flush > topic.floor.flush) raise_floor_(topic, std::move(floor));
  return passed == context_.thresholds.flushes_per_chore;
}

LogPoint Retention::find_floor(const Topic& topic, Timestamp expired, std::size_t& passed) {
  std::vector<Offset> acked = topic.retain_until_acked ? acked_(topic) : std::vector<Offset>{};
  // What counts as deleted goes as if it were acked.
  if (!topic.starts.empty()) acked.resize(topic.partitions());
  for (std::size_t partition = 0; partition < topic.starts.size(); ++partition)
    acked[partition] = std::max(acked[partition], topic.starts[partition]);
  const auto is_old_or_spare = [&](Timestamp time, std::uint64_t bytes_up_to_it) {
    return time <= expired ||
           (topic.retain_bytes > 0 && topic.head.bytes - bytes_up_to_it >= topic.retain_bytes);
  };
  const auto is_acked = [&](const PlacedExtent& placed) {
    return placed.end_offset() <= acked[placed.extent.partition];
  };
  LogPoint floor =
      Seeker{context_.catalog, topic}.last_checkpoint_where([&](const LogPoint& point) {
        return is_old_or_spare(point.time, point.bytes) ||
               (!acked.empty() && std::ranges::equal(point.ends, acked, std::less_equal{}));
      });
  context_.flush_table.scan(topic, floor.flush, [&](const StoredFlush& flush) {
    const bool goes = is_old_or_spare(flush.time, floor.bytes + flush.bytes()) ||
                      (!acked.empty() && std::ranges::all_of(flush.extents, is_acked));
    if (!goes && topic.retain_age > 0s)
      next_look_.try_emplace(topic.key, flush.time + topic.retain_age);
    if (goes) floor.pass(flush);
    return goes && ++passed < context_.thresholds.flushes_per_chore;
  });
  return passed == 0 ? floor : context_.flush_table.point_at(topic, floor.flush);
}

}  // namespace runnel::broker
