// The part of RecordCursor with which the application steers: seeking, pausing and atomic progress.
#include "consumer/engine/record_cursor.h"

namespace runnel::consumer {

PartitionStates RecordCursor::states_of(std::string_view topic,
                                        std::optional<std::uint32_t> partition) {
  const Subscription& subscription = fetcher_->subscription_of(topic);
  if (partition) check_partition(topic, *partition, subscription.topic().partitions());
  PartitionStates states;
  for (const auto& [index, state] : subscription.states()) {
    if (partition.value_or(index) == index && !state->is(Ownership::releasing))
      states.push_back(state);
  }
  return states;
}

wire::LocateT RecordCursor::plan_seek(std::string_view topic,
                                      std::optional<std::uint32_t> partition, From from) {
  const auto lock = fetcher_->lock();
  std::vector<std::uint32_t> partitions;
  for (const auto& state : states_of(topic, partition)) partitions.push_back(state->name->index);
  if (partitions.empty()) {
    throw make_error(ErrorCode::out_of_range, "this reader does not hold {} of topic {}",
                     partition ? fmt::format("partition {}", *partition) : "any partition",
                     quote(topic));
  }
  return locate_request(fetcher_->subscription_of(topic).topic().key, std::move(partitions), from);
}

void RecordCursor::seek(std::string_view topic, const wire::LocateT& plan,
                        const wire::LocatedT& located) {
  const auto lock = fetcher_->lock();
  return_loan();
  for (const std::uint32_t partition : plan.partitions) {
    for (const auto& state : states_of(topic, partition)) {
      state->restart_at(located.offsets.at(partition));
      state->progress.moved_back = state->progress.delivered < state->progress.processed;
      touched_.push_back(state);
      fetcher_->schedule_advance(state);
    }
  }
}

void RecordCursor::set_paused(std::string_view topic, std::optional<std::uint32_t> partition,
                              bool paused) {
  const auto lock = fetcher_->lock();
  return_loan();
  for (const auto& state : states_of(topic, partition)) {
    // A paused partition drops what was read ahead, which would otherwise sit in memory.
    if (paused && !state->window.paused) state->restart_at(state->progress.delivered);
    state->window.paused = paused;
    fetcher_->schedule_advance(state);
  }
  Subscription& subscription = fetcher_->subscription_of(topic);
  if (!partition) subscription.is_all_paused = paused;
  for (std::uint32_t index = 0; index < subscription.topic().partitions(); ++index) {
    if (partition.value_or(index) != index) continue;
    if (paused) {
      subscription.paused.insert(index);
    } else {
      subscription.paused.erase(index);
    }
  }
  fetcher_->wakeup().wake();
}

std::vector<PartitionName> RecordCursor::assignment() {
  const auto lock = fetcher_->lock();
  std::vector<PartitionName> names;
  for (const auto& state : fetcher_->states()) names.push_back(*state->name);
  return names;
}

void RecordCursor::announce_assignment(std::unique_lock<std::mutex>& lock) {
  announced_assignment_ = fetcher_->assignments();
  PartitionStates held = fetcher_->states();
  std::erase_if(held, [](const auto& state) { return !state->is(Ownership::held); });
  const auto missing = [](const PartitionStates& some, const PartitionStates& others) {
    const std::set known(others.begin(), others.end());
    std::vector<PartitionName> names;
    for (const auto& state : some) {
      if (!known.contains(state)) names.push_back(*state->name);
    }
    return names;
  };
  const AssignmentChange change{missing(held, announced_), missing(announced_, held)};
  announced_ = std::move(held);
  if (change.gained.empty() && change.lost.empty()) return;
  lock.unlock();
  fetcher_->options().on_assignment(change);
  lock.lock();
}

void RecordCursor::rewind() {
  require_group();
  const auto lock = fetcher_->lock();
  return_loan();
  touched_.clear();
  fetcher_->lost().clear();
  for (const auto& state : fetcher_->states()) {
    if (state->progress.delivered != state->progress.stored)
      state->restart_at(state->progress.stored);
    state->progress.processed = state->progress.stored;
    state->progress.unacked = false;
    fetcher_->schedule_advance(state);
  }
}

GroupProgress RecordCursor::progress() {
  require_group();
  if (fetcher_->options().ack_mode != AckMode::manual) {
    throw Error{ErrorCode::invalid_argument,
                "an atomic commit needs a reader with AckMode::manual"};
  }
  const auto lock = fetcher_->lock();
  note_progress();
  check_failures();
  std::vector<PartitionMove> moves;
  // Partitions that were lost are included, so that the broker refuses output that was made from
  // their records.
  for (const auto& state : fetcher_->lost()) moves.push_back({state, state->progress.delivered});
  for (const auto& state : fetcher_->states()) {
    // Even if nothing was read, one partition is included, so that the broker checks that this
    // member has not been evicted.
    if (state->is(Ownership::releasing) || (state->progress.delivered == state->progress.stored &&
                                            !state->progress.unacked && !moves.empty()))
      continue;
    // This keeps the partition from being handed over while the commit is under way.
    state->progress.unacked = true;
    fetcher_->schedule_advance(state);
    moves.push_back({state, state->progress.delivered});
  }
  GroupProgress progress{.group = fetcher_->options().group};
  for (const auto& [state, to, release] : moves) {
    progress.steps.push_back(
        {state->topic->key, state->name->index, state->generation, state->progress.stored, to});
  }
  progress.settle = [weak = weak_from_this(), moves = std::move(moves)](bool committed) {
    const auto self = weak.lock();
    if (!self) return;
    if (!committed) return self->rewind();
    const auto guard = self->fetcher_->lock();
    for (const PartitionMove& move : moves) {
      move.state->progress.processed = move.to;
      move.confirm();
      self->fetcher_->schedule_advance(move.state);
    }
  };
  return progress;
}

}  // namespace runnel::consumer
