#include "broker/log/retention.h"

#include <algorithm>

#include "broker/log/seek.h"

namespace runnel::broker {
namespace {

bool has_retention(const Topic& topic) {
  return topic.retain_bytes > 0 || topic.retain_age > 0s || topic.retain_until_acked ||
         !topic.starts.empty();
}

}  // namespace

Retention::Retention(Context& context, Topics& topics, Writers& writers)
    : context_{context},
      topics_{topics},
      writers_{writers},
      // A look fails at damage in the catalog, over which a later checkpoint can carry the floor.
      looks_{context.scheduler,
             std::bind_front(&Retention::trim, this),
             {.per_round = 16, .longest_pause = 10 * context.config.tick()}} {
  using enum TopicChange;
  topics_.on({flushed, altered, times_corrected, positions_moved, starts_raised},
             std::bind_front(&Retention::look_soon, this));
  // The next copy may begin in a moment, and would hold retention up again.
  topics_.on({copy_ended}, [this](const Topic& topic) {
    if (has_retention(topic)) looks_.at_once(topic.key);
  });
  topics_.on({deleting}, [this](const Topic& topic) { looks_.cancel(topic.key); });
  look_at_all();
}

void Retention::look_soon(const Topic& topic) {
  if (has_retention(topic)) looks_.soon(topic.key);
}

void Retention::look_at_all() {
  for (const auto& [key, topic] : topics_.all()) look_soon(topic);
}

// The waits for records to expire were worked out from the wall clock as it was before its step.
void Retention::tick() {
  if (std::exchange(clock_steps_, context_.clock.steps()) != context_.clock.steps()) look_at_all();
}

void Retention::trim(TopicKey key) {
  Topic* const found = topics_.find(key);
  if (found == nullptr || found->is_being_copied) return;
  Topic& topic = *found;
  const Duration age = topic.retain_age;
  const Timestamp expired = age > 0s ? context_.clock.for_age(age) - age : Timestamp::min();
  std::size_t passed = 0;
  LogPoint floor = context_.with_history(key, [&] { return find_floor(topic, expired, passed); });
  if (floor.flush > topic.floor.flush) raise_floor(topic, std::move(floor));
  if (passed == context_.thresholds.flushes_per_chore) looks_.at_once(key);
}

void Retention::raise_floor(Topic& topic, LogPoint floor) {
  const auto ascend = [](const LogPoint& low, const LogPoint& high) {
    return low.flush <= high.flush && std::ranges::equal(low.ends, high.ends, std::less_equal{});
  };
  require(ascend(topic.floor, floor) && ascend(floor, topic.head),
          "a topic's floor never falls, and never passes its end");
  require(floor.flush < topic.head.flush || floor.ends == topic.head.ends, "ends never fall");
  context_.upper.count_missed(topic, floor.ends);
  topic.floor = std::move(floor);
  context_.topic_table.save(topic);
  // Sealing lets the file go once the floor has passed it, however slow or idle its writer is.
  for (const SegmentId segment : context_.segment_table.open_before(topic.key, topic.floor.flush))
    writers_.seal(segment);
  context_.segment_table.drop_emptied(topic);
  topics_.publish(TopicChange::floor_raised, topic);
}

LogPoint Retention::find_floor(const Topic& topic, Timestamp expired, std::size_t& passed) {
  std::vector<Offset> acked;
  if (topic.retain_until_acked) acked = context_.upper.acked(topic);
  // The records before the topic's starts count as deleted, so they go as if they were acked.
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
    if (!goes && topic.retain_age > 0s) {
      // A flush that stays only because the wall clock is in doubt gets a look at each tick.
      const Duration lived = context_.loop.wall_time() - flush.time;
      looks_.in(topic.retain_age - std::max(lived, Duration{}), topic.key);
    }
    if (goes) floor.pass(flush);
    return goes && ++passed < context_.thresholds.flushes_per_chore;
  });
  return passed == 0 ? floor : context_.flush_table.point_at(topic, floor.flush);
}

}  // namespace runnel::broker
