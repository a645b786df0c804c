#include "consumer/engine/position_committer.h"

#include <algorithm>

namespace runnel::consumer {
namespace {

bool awaits_automatic_ack(const std::shared_ptr<PartitionState>& state) {
  return state->progress.on_loan || state->progress.processed != state->progress.stored;
}

}  // namespace

void PositionCommitter::store_all(const Done& done) {
  if (reader_.options.group.empty()) return done({});
  std::vector<PartitionMove> moves;
  for (const auto& state : reader_.states()) {
    if (state->progress.processed != state->progress.stored && !state->is(Ownership::releasing))
      moves.push_back({state, state->progress.processed, false});
  }
  send(std::move(moves), done);
}

void PositionCommitter::review(const PartitionStates& changed) {
  const AckMode mode = reader_.options.ack_mode;
  std::vector<PartitionMove> moves;
  for (const auto& state : changed) {
    if (!state->is(Ownership::held) && state->progress.on_loan && !is_open(*state, mode))
      reader_.wakeup.interrupt();
    if (!can_release(*state, mode)) continue;
    state->ownership = Ownership::releasing;
    moves.push_back({state, state->progress.processed, true});
  }
  send(std::move(moves), in_background());
  if (timer_running_ || mode != AckMode::automatic ||
      std::ranges::none_of(changed, awaits_automatic_ack))
    return;
  timer_running_ = true;
  connection_.loop().after(reader_.options.ack_interval, [this, under_lock = reader_.under_lock] {
    under_lock([this] { on_timer(); });
  });
}

void PositionCommitter::on_timer() {
  timer_running_ = false;
  // An application in the middle of a batch has got further than its partition shows. The interrupt
  // makes it report how far.
  reader_.wakeup.interrupt();
  for (const auto& state : reader_.states()) {
    if (awaits_automatic_ack(state)) reader_.changed.add(state);
  }
  if (is_idle() && connection_.connected()) store_all(in_background());
}

PositionCommitter::Done PositionCommitter::in_background() const {
  return [this](const Result<>& result) {
    if (!result && !comes_by_push(result.error())) reader_.on_failure(result.error());
  };
}

void PositionCommitter::send(std::vector<PartitionMove> moves, const Done& done) {
  if (moves.empty()) return done({});
  wire::AckT ack{.group = reader_.options.group};
  for (const PartitionMove& move : moves) ack.moves.push_back(move.to_wire());
  ++under_way_;
  connection_.call(std::move(ack), [this, under_lock = reader_.under_lock, moves = std::move(moves),
                                    done](const Result<wire::DoneT>& answer) {
    under_lock([&] {
      --under_way_;
      if (failed_with(answer, ErrorCode::access_denied)) {
        // The reader may have passed over a topic whose right was revoked.
        std::vector<PartitionMove> rest = moves;
        if (std::erase_if(rest, [](const auto& move) { return move.state->is(Ownership::gone); }) >
            0)
          return send(std::move(rest), done);
      }
      for (const PartitionMove& move : moves) finish(move, answer);
      done(without_value(answer));
    });
  });
}

void PositionCommitter::finish(const PartitionMove& move, const Result<wire::DoneT>& answer) const {
  reader_.changed.add(move.state);
  if (answer) move.confirm();
  if (!move.release || move.state->is(Ownership::gone)) return;
  if (answer) return reader_.on_released(*move.state);
  // After a refusal the next Assignment says what is left. After other failures, try again.
  if (answer.error().code() != ErrorCode::evicted) move.state->ownership = Ownership::draining;
}

}  // namespace runnel::consumer
