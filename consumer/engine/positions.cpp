#include "consumer/engine/positions.h"

namespace runnel::consumer {

wire::Move PartitionMove::to_wire() const {
  return {state->topic->key,      state->generation,
          state->progress.stored, to,
          state->name->index,     release};
}

void PartitionMove::confirm() const {
  state->progress.stored = to;
  if (to == state->progress.delivered) state->progress.unacked = false;
}

void acknowledge(PartitionState& state, Offset position) {
  state.progress.processed = position;
  state.progress.moved_back = false;
  if (state.is(Ownership::revoked)) state.ownership = Ownership::draining;
  if (position == state.progress.delivered && position == state.progress.stored)
    state.progress.unacked = false;
}

bool is_open(const PartitionState& state, AckMode mode) {
  if (state.window.paused) return false;
  return state.is(Ownership::held) ||
         (state.is(Ownership::revoked) && mode == AckMode::manual && state.progress.unacked);
}

bool can_release(const PartitionState& state, AckMode mode) {
  if (state.progress.on_loan || !(state.is(Ownership::revoked) || state.is(Ownership::draining)))
    return false;
  return mode == AckMode::manual ? !state.progress.unacked
                                 : state.progress.processed == state.progress.delivered;
}

Error eviction(const PartitionState& state, std::string_view group) {
  return make_error(ErrorCode::evicted,
                    "this member of group {} no longer holds partition {} of topic {}: its records "
                    "from offset {} on go to another member",
                    quote(group), state.name->index, quote(state.name->topic),
                    state.progress.stored);
}

}  // namespace runnel::consumer
