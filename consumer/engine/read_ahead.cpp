#include "consumer/engine/read_ahead.h"

namespace runnel::consumer {
namespace {

constexpr std::size_t reads_at_once = 16;

std::uint64_t held_by(const PendingBatch& pending) { return memory_of(pending.notification); }

bool holds_memory(const PendingBatch& pending) {
  return pending.stage == PendingBatch::Stage::loading ||
         pending.stage == PendingBatch::Stage::ready;
}

bool is_drained(const PartitionState& state, const PendingBatch& pending) {
  return !state.window.paused && state.is(Ownership::held) &&
         pending.batch.first_offset < state.progress.limit;
}

}  // namespace

ReadAhead::ReadAhead(Connection& connection, const ReaderOptions& options,
                     ChangedPartitions& changed, Apply apply)
    : budget_bytes_{options.read_ahead_bytes},
      changed_{changed},
      apply_{std::move(apply)},
      loader_{std::make_shared<Loader>(connection,
                                       Loader::Options{.reads_at_once = reads_at_once,
                                                       .may_bypass_cache = true,
                                                       .window = EventWindow::of(options)},
                                       std::make_shared<BufferPool>(budget_bytes_))} {}

void ReadAhead::recount(PartitionState& state) {
  held_bytes_ -= std::exchange(state.window.held_bytes, 0);
  state.window.loaded = 0;
  if (state.is(Ownership::gone)) return;
  for (const auto& pending : state.window.queue) {
    if (pending->stage == PendingBatch::Stage::announced) break;
    // A partition that is not being read from must not use up the budget of those that are.
    if (holds_memory(*pending) && is_drained(state, *pending))
      state.window.held_bytes += held_by(*pending);
    ++state.window.loaded;
  }
  held_bytes_ += state.window.held_bytes;
}

bool ReadAhead::pick_next(const std::shared_ptr<PartitionState>& state, std::vector<Pick>& picks) {
  if (state->is(Ownership::gone) || state->window.paused ||
      (!state->is(Ownership::held) && state->window.loaded > 0) ||
      state->window.loaded >= state->window.queue.size())
    return false;
  const std::shared_ptr<PendingBatch>& pending = state->window.queue[state->window.loaded++];
  if (pending->stage == PendingBatch::Stage::announced &&
      pending->batch.first_offset < state->progress.limit) {
    state->window.held_bytes += held_by(*pending);
    held_bytes_ += held_by(*pending);
    picks.push_back({state, pending});
  }
  return true;
}

std::vector<ReadAhead::Pick> ReadAhead::choose(const PartitionStates& changed) {
  std::vector<Pick> picks;
  for (const auto& state : changed) {
    recount(*state);
    // Other partitions' unread batches must not keep the application from the one it waits for.
    if (state->window.wanted && state->window.loaded == 0) pick_next(state, picks);
    if (state->window.loaded < state->window.queue.size()) turns_.push_back(state);
  }
  // Loading resumes only once a quarter of the budget is free, so that the batches of one flush are
  // picked together and share a read.
  if (held_bytes_ > budget_bytes_ - budget_bytes_ / 4) return picks;
  while (!turns_.empty() && held_bytes_ < budget_bytes_) {
    const std::shared_ptr<PartitionState> state = turns_.pop_front();
    if (pick_next(state, picks)) turns_.push_back(state);
  }
  return picks;
}

void ReadAhead::fill(const PartitionStates& changed) {
  std::vector<Pick> picks = choose(changed);
  if (picks.empty()) return;
  std::vector<Loader::Order> orders;
  orders.reserve(picks.size());
  for (const auto& [state, pending] : picks) {
    pending->stage = PendingBatch::Stage::loading;
    orders.push_back({static_cast<const NotifiedBatch&>(*pending), state->topic->info.id,
                      state->window.rechecked == pending->place(), orders.size()});
  }
  const auto loading = std::make_shared<std::vector<Pick>>(std::move(picks));
  loader_->load(
      std::move(orders), [this, apply = apply_, loading](std::span<Loader::Order> loaded) {
        apply([&] {
          // Each pick is let go at once, or its records would stay in memory until the last is
          // loaded.
          for (Loader::Order& order : loaded)
            note_loaded(std::exchange((*loading)[order.index], {}), std::move(order.wanted));
        });
      });
}

void ReadAhead::note_loaded(const Pick& pick, NotifiedBatch loaded) {
  const auto stage = loaded.failure ? PendingBatch::Stage::failed : PendingBatch::Stage::ready;
  *pick.pending = {std::move(loaded), stage};
  changed_.add(pick.state);
}

}  // namespace runnel::consumer
