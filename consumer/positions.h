#pragma once

#include "consumer/lane.h"

// How a group member's lanes turn into stored positions and hand-overs. No I/O.
namespace runnel::consumer {

/// A position on its way to the broker.
struct LaneMove {
  std::shared_ptr<Lane> lane;
  Offset to = 0;
  bool release = false;

  [[nodiscard]] wire::Move to_wire() const;
  /// The broker has stored it.
  void confirm() const;
};

/// The application asks for `position` to be stored.
void acknowledge(Lane& lane, Offset position);

/// Whether the application may be given more from this lane. A lane that is wanted back stops,
/// unless it waits for a first manual ack, which may only come after more records.
bool is_open(const Lane& lane, AckMode mode);

/// Whether the lane is wanted back, and all that the application had from it is accounted for.
bool can_release(const Lane& lane, AckMode mode);

Error eviction(const Lane& lane, std::string_view group);

}  // namespace runnel::consumer
