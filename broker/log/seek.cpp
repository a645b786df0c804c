#include "broker/log/seek.h"

#include <numeric>

namespace runnel::broker {

const LogPoint& Seeker::last_checkpoint_where(const std::function<bool(const LogPoint&)>& holds) {
  const LogPoint* best = &topic_.floor;
  FlushIndex low = topic_.floor.flush;
  FlushIndex high = topic_.head.flush + 1;
  while (low < high) {
    const FlushIndex middle = low + (high - low) / 2;
    if (!seen_.contains(middle)) seen_.emplace(middle, catalog_.checkpoint_before(topic_, middle));
    const LogPoint& point = seen_.at(middle);
    if (holds(point)) {
      best = &point;
      low = middle + 1;
    } else {
      high = point.flush;
    }
  }
  return *best;
}

FlushIndex Seeker::flush_before(std::uint32_t partition, Offset offset) {
  if (offset >= topic_.head.ends[partition]) return topic_.head.flush;
  return last_checkpoint_where(
             [&](const LogPoint& point) { return point.ends[partition] <= offset; })
      .flush;
}

std::vector<Offset> Seeker::offsets_at(Timestamp time) {
  FlushIndex first =
      last_checkpoint_where([&](const LogPoint& point) { return point.time < time; }).flush;
  catalog_.scan_flushes(topic_, first, [&](const StoredFlush& flush) {
    if (flush.time < time) first = flush.index + 1;
    return flush.time < time;
  });
  return catalog_.point_at(topic_, first).ends;
}

std::vector<std::uint32_t> chosen_partitions(const Topic& topic, const wire::LocateT& request) {
  std::vector<std::uint32_t> partitions = request.partitions;
  for (const std::uint32_t partition : partitions) {
    check_partition(topic.name, partition, topic.partitions());
  }
  if (partitions.empty()) {
    partitions.resize(topic.partitions());
    std::iota(partitions.begin(), partitions.end(), 0);
  }
  return partitions;
}

void check_offset(const Topic& topic, std::uint32_t partition, Offset offset) {
  check_partition(topic.name, partition, topic.partitions());
  if (offset > topic.head.ends[partition]) {
    throw make_error(ErrorCode::out_of_range,
                     "offset {} is past the end of partition {} of topic {}, which is at {}",
                     offset, partition, quote(topic.name), topic.head.ends[partition]);
  }
}

wire::LocatedT locate(Context& context, const Topic& topic, const wire::LocateT& request) {
  wire::LocatedT located{.offsets = topic.floor.ends, .end_offsets = topic.head.ends};
  const std::vector<std::uint32_t> partitions = chosen_partitions(topic, request);
  if (request.origin == wire::Origin::End) {
    located.offsets = topic.head.ends;
  } else if (request.origin == wire::Origin::Time) {
    const Timestamp time{std::chrono::nanoseconds{static_cast<std::int64_t>(request.value)}};
    located.offsets = context.with_history(
        topic.key, [&] { return Seeker{context.catalog, topic}.offsets_at(time); });
  } else if (request.origin == wire::Origin::Offset) {
    for (const std::uint32_t partition : partitions) {
      check_offset(topic, partition, request.value);
      located.offsets[partition] = request.value;
    }
  }
  return located;
}

}  // namespace runnel::broker
