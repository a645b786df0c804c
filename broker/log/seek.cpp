#include "broker/log/seek.h"

#include <numeric>

#include "broker/catalog/flush_table.h"
#include "broker/log/time_search.h"

namespace runnel::broker {
namespace {

Timestamp time_in(const wire::LocateT& request) { return From{.value = request.value}.as_time(); }

}  // namespace

const LogPoint& Seeker::last_checkpoint_where(const std::function<bool(const LogPoint&)>& holds) {
  const LogPoint* best = &topic_.floor;
  FlushIndex low = topic_.floor.flush;
  FlushIndex high = topic_.head.flush + 1;
  while (low < high) {
    const FlushIndex middle = low + (high - low) / 2;
    if (!seen_.contains(middle))
      seen_.emplace(middle, FlushTable{catalog_}.checkpoint_before(topic_, middle));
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

Seeker::Edge Seeker::first_flush_after(Timestamp time) {
  Edge edge{topic_.head.flush};
  const LogPoint& before =
      last_checkpoint_where([&](const LogPoint& point) { return point.time <= time; });
  FlushTable{catalog_}.scan(topic_, before.flush, [&](const StoredFlush& flush) {
    if (flush.time > time) edge = {flush.index, flush.time};
    return flush.time <= time;
  });
  return edge;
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
  wire::LocatedT located{.offsets = topic.first_offsets(), .end_offsets = topic.head.ends};
  const std::vector<std::uint32_t> partitions = chosen_partitions(topic, request);
  if (request.origin == wire::Origin::End) {
    located.offsets = topic.head.ends;
  } else if (request.origin == wire::Origin::Time) {
    located.offsets = TimeSearch{context, topic, time_in(request)}.committed_since();
  } else if (request.origin == wire::Origin::EventTime) {
    located.offsets = TimeSearch{context, topic, time_in(request)}.happened_since(partitions);
  } else if (request.origin == wire::Origin::Offset) {
    for (const std::uint32_t partition : partitions) {
      check_offset(topic, partition, request.value);
      located.offsets[partition] = request.value;
    }
    return located;
  }
  for (std::uint32_t partition = 0; partition < topic.partitions(); ++partition)
    located.offsets[partition] =
        std::max(located.offsets[partition], topic.first_offset(partition));
  return located;
}

std::vector<Offset> locate_end(Context& context, const Topic& topic, const wire::LocateT& request) {
  // Any later record may have an earlier event time, so the reader passes over those that do not.
  if (request.origin == wire::Origin::EventTime) return topic.head.ends;
  if (request.origin != wire::Origin::Offset) return locate(context, topic, request).offsets;
  std::vector<Offset> ends = topic.head.ends;
  for (Offset& end : ends) end = std::min(end, request.value);
  return ends;
}

}  // namespace runnel::broker
