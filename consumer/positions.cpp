#include "consumer/positions.h"

namespace runnel::consumer {

wire::Move LaneMove::to_wire() const {
  return {lane->topic->key, lane->generation, lane->stored, to, lane->name->index, release};
}

void LaneMove::confirm() const {
  lane->stored = to;
  if (to == lane->delivered) lane->unacked = false;
}

void acknowledge(Lane& lane, Offset position) {
  lane.processed = position;
  lane.moved_back = false;
  lane.draining = lane.revoked;
  if (position == lane.delivered && position == lane.stored) lane.unacked = false;
}

bool is_open(const Lane& lane, AckMode mode) {
  if (lane.paused || lane.releasing) return false;
  return !lane.revoked || (mode == AckMode::manual && lane.unacked && !lane.draining);
}

bool can_release(const Lane& lane, AckMode mode) {
  if (!lane.revoked || lane.releasing || lane.leased) return false;
  return mode == AckMode::manual ? !lane.unacked : lane.processed == lane.delivered;
}

Error eviction(const Lane& lane, std::string_view group) {
  return make_error(ErrorCode::evicted,
                    "this member of group {} no longer holds partition {} of topic {}: its records "
                    "from offset {} on go to another member",
                    quote(group), lane.name->index, quote(lane.name->topic), lane.stored);
}

}  // namespace runnel::consumer
