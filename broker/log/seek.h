#pragma once

#include <map>

#include "broker/log/context.h"

namespace runnel::broker {

/// Binary search over a topic's checkpoints. It remembers those it has read, so it is for one
/// request.
class Seeker {
 public:
  Seeker(Catalog& catalog, const Topic& topic) : catalog_{catalog}, topic_{topic} {}

  /// A flush shortly before the first one that holds `offset` or a later one of the partition.
  FlushIndex flush_before(std::uint32_t partition, Offset offset);
  struct Edge {
    FlushIndex flush = 0;
    /// When that flush was committed. Nothing at the topic's end.
    std::optional<Timestamp> time{};
  };
  /// The first flush that was committed after `time`, or the topic's end.
  Edge first_flush_after(Timestamp time);
  /// `holds` must be true up to some checkpoint, and false from there on. If it is true for none,
  /// the result is the floor.
  const LogPoint& last_checkpoint_where(const std::function<bool(const LogPoint&)>& holds);

 private:
  Catalog& catalog_;
  const Topic& topic_;
  std::map<FlushIndex, LogPoint> seen_;
};

/// The partitions that a request names, checked, or all of them.
std::vector<std::uint32_t> chosen_partitions(const Topic& topic, const wire::LocateT& request);

/// Throws out_of_range if the offset is past the partition's end.
void check_offset(const Topic& topic, std::uint32_t partition, Offset offset);

/// Finds the offsets at which a reader starts. It may end the catalog's transaction, so call it
/// before the request has written anything.
wire::LocatedT locate(Context& context, const Topic& topic, const wire::LocateT& request);
/// Finds the offsets at which a reader ends, which are never past the topic's end.
std::vector<Offset> locate_end(Context& context, const Topic& topic, const wire::LocateT& request);

}  // namespace runnel::broker
