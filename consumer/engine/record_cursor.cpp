#include "consumer/engine/record_cursor.h"

#include <algorithm>

#include "consumer/engine/notified_batch.h"
#include "stream/base/rare_path.h"

namespace runnel::consumer {
namespace {

Gap describe_gap(const PendingBatch& pending) {
  Gap gap = gap_of(pending.batch, pending.notification.content());
  if (pending.failure) {
    gap.cause = Gap::Cause::damaged;
    gap.message = fmt::format("skipped damage: {}", pending.failure->what());
  }
  return gap;
}

}  // namespace

void RecordCursor::note_progress() {
  if (!loan_.state || loan_.state->progress.delivered == loan_.batch.first_offset) return;
  loan_.state->progress.delivered = loan_.batch.first_offset;
  loan_.state->progress.unacked = true;
  // The stream's end may have cut the loan short, and may yet move.
  Batch& rest = loan_.pending->batch;
  const Offset end = rest.end_offset;
  rest = loan_.batch;
  rest.end_offset = end;
  if (!rest.offsets.empty()) rest.first_offset = std::min(rest.offsets.front(), end);
  if (touched_.empty() || touched_.back() != loan_.state) touched_.push_back(loan_.state);
}

void RecordCursor::return_loan() {
  if (!loan_.state) return;
  note_progress();
  PartitionState& state = *loan_.state;
  if (fetcher_->options().ack_mode == AckMode::automatic)
    state.progress.processed = std::max(state.progress.processed, loan_.finished_with);
  state.progress.on_loan = false;
  if (loan_.pending->batch.empty() && !state.window.queue.empty()) state.window.queue.pop_front();
  const Loan ended = std::exchange(loan_, {});
  fetcher_->note_handing_out(ended.state, *ended.pending);
}

void RecordCursor::end_loan() {
  const auto lock = fetcher_->lock();
  return_loan();
}

void RecordCursor::finish_previous_read() {
  return_loan();
  fetcher_->wakeup().clear_interrupt();
  if (fetcher_->options().ack_mode == AckMode::automatic) {
    for (const auto& state : touched_) {
      state->progress.processed = state->progress.delivered;
      if (!fetcher_->options().group.empty()) fetcher_->schedule_advance(state);
    }
    fetcher_->lost().clear();
  } else {
    // One lost partition is kept in any case, so that the broker refuses the next atomic commit.
    const std::shared_ptr<PartitionState> witness =
        fetcher_->lost().empty() ? nullptr : fetcher_->lost().back();
    std::erase_if(fetcher_->lost(),
                  [&](const auto& state) { return !state->progress.unacked && state != witness; });
  }
  touched_.clear();
}

bool RecordCursor::has_ready_batch(const PartitionState& state) const {
  return !state.window.queue.empty() &&
         state.window.queue.front()->stage != PendingBatch::Stage::announced &&
         state.window.queue.front()->stage != PendingBatch::Stage::loading &&
         state.progress.delivered < state.progress.limit &&
         is_open(state, fetcher_->options().ack_mode);
}

std::shared_ptr<PartitionState> RecordCursor::next_partition(const PartitionFilter& filter) {
  if (filter.topic) {
    const Subscription& subscription = fetcher_->subscription_of(*filter.topic);
    check_partition(*filter.topic, filter.partition, subscription.topic().partitions());
    const auto found = subscription.states().find(filter.partition);
    if (found == subscription.states().end()) return nullptr;
    if (has_ready_batch(*found->second)) return found->second;
    if (!std::exchange(found->second->window.wanted, true))
      fetcher_->schedule_advance(found->second);
    return nullptr;
  }
  while (!fetcher_->offers().empty()) {
    std::shared_ptr<PartitionState> state = fetcher_->offers().pop_front();
    if (!state->is(Ownership::gone) && has_ready_batch(*state)) return state;
  }
  return nullptr;
}

void RecordCursor::begin_loan(const std::shared_ptr<PartitionState>& state) {
  state->progress.on_loan = true;
  state->window.wanted = false;
  state->window.rechecked.reset();
  loan_ = {state, state->window.queue.front(), state->window.queue.front()->batch};
  loan_.batch.end_offset = std::min(loan_.batch.end_offset, state->progress.limit);
  // The fetcher must hear of the loan, so that it starts the ack timer.
  if (!fetcher_->options().group.empty()) fetcher_->note_handing_out(state, *loan_.pending);
}

bool RecordCursor::has_record_first(const PartitionState& state) {
  const PendingBatch& first = *state.window.queue.front();
  return first.stage == PendingBatch::Stage::ready && !first.batch.empty() &&
         first.batch.first_offset < state.progress.limit;
}

// Deals with a first batch that has nothing for this reader, is a gap, or could not be read.
std::optional<Gap> RecordCursor::pass_obstacle(PartitionState& state) {
  const std::shared_ptr<PendingBatch> pending = state.window.queue.front();
  if (pending->stage == PendingBatch::Stage::ready) {
    rare_path<"reader: it passes offsets that have no record for it">();
    state.progress.delivered = std::min(pending->batch.first_offset, state.progress.limit);
    if (pending->batch.empty() && state.progress.delivered == pending->batch.end_offset)
      state.window.queue.pop_front();
    return std::nullopt;
  }
  const bool is_batch = pending->notification.content() == wire::Content::Batch;
  const bool damaged = pending->failure && pending->failure->code() == ErrorCode::damaged;
  if (pending->is_worth_asking_again(state.window.rechecked)) {
    state.restart_at(state.progress.delivered);
    return std::nullopt;
  }
  state.window.rechecked.reset();
  if (pending->failure && (!fetcher_->options().skip_damage || !damaged)) {
    // The next call reads the batch again, since the cause may pass or be repaired.
    pending->stage = PendingBatch::Stage::announced;
    // Damage in the catalog needs a new notification. An outage of the cold store has failed the
    // later batches too, so all are asked for again.
    if (!is_batch || pending->failure->code() == ErrorCode::cold_store_unavailable)
      state.restart_at(state.progress.delivered);
    throw Error{*std::exchange(pending->failure, std::nullopt)};
  }
  state.progress.delivered = pending->batch.end_offset;
  state.window.queue.pop_front();
  return describe_gap(*pending);
}

void RecordCursor::check_failures() {
  if (fetcher_->lasting_failure()) throw Error{*fetcher_->lasting_failure()};
}

bool RecordCursor::borrow_next(Instant deadline, const PartitionFilter& filter) {
  auto lock = fetcher_->lock();
  finish_previous_read();
  for (bool in_time = true;;) {
    while (has_unannounced_assignment()) announce_assignment(lock);
    check_failures();
    if (const std::shared_ptr<PartitionState> state = next_partition(filter)) {
      if (has_record_first(*state)) {
        begin_loan(state);
        return true;
      }
      fetcher_->schedule_advance(state);
      const std::optional<Gap> gap = pass_obstacle(*state);
      touched_.push_back(state);
      if (!gap) {
        finish_previous_read();
        continue;
      }
      if (!fetcher_->options().on_gap) throw Error{ErrorCode::records_missed, gap->message};
      lock.unlock();
      fetcher_->options().on_gap(*gap);
      lock.lock();
      finish_previous_read();
      continue;
    }
    if (fetcher_->take_from_tails()) continue;
    fetcher_->advance_if_due();
    if (all_ended()) return false;
    if (const std::optional<Error> failure = fetcher_->take_failure()) throw Error{*failure};
    fetcher_->wakeup().clear_descriptor();
    if (!in_time) return false;
    in_time = fetcher_->wait(lock, deadline);
  }
}

bool RecordCursor::borrow_another(const PartitionFilter& filter) {
  const auto lock = fetcher_->lock();
  return_loan();
  if (has_unannounced_assignment()) return false;
  const std::shared_ptr<PartitionState> state = next_partition(filter);
  if (!state || !has_record_first(*state)) {
    if (state)
      fetcher_->offers().push_front(state);  // The next call reports the gap or the failure.
    return false;
  }
  begin_loan(state);
  return true;
}

bool RecordCursor::all_ended() {
  if (fetcher_->options().until == Until::never) return false;
  const auto& all = fetcher_->subscriptions();
  const auto is_unended = [](const auto& pending) { return !pending.second.ended(); };
  // The search goes on from where the last one stopped, so that it need not pass all the
  // subscriptions that have ended each time.
  auto unended = std::find_if(all.lower_bound(unended_), all.end(), is_unended);
  if (unended == all.end()) unended = std::ranges::find_if(all, is_unended);
  if (unended != all.end()) {
    unended_ = unended->first;
    return false;
  }
  // A member with no partition does not end before its group does. The application would take the
  // end to mean that all is read, and the member may yet be given another's partitions.
  return !fetcher_->states().empty() ||
         std::ranges::all_of(all, [](const auto& pending) { return pending.second.group_ended(); });
}

bool RecordCursor::ended() {
  const auto lock = fetcher_->lock();
  // Only a read that finds nothing shows that the application is done with the last records.
  return !loan_.state && touched_.empty() && all_ended();
}

bool RecordCursor::has_caught_up() {
  const auto lock = fetcher_->lock();
  note_progress();
  return std::ranges::all_of(fetcher_->subscriptions(),
                             [](const auto& entry) { return entry.second.has_caught_up(); });
}

bool RecordCursor::writer_was_lost() const {
  const auto lock = fetcher_->lock();
  return std::ranges::any_of(fetcher_->subscriptions(),
                             [](const auto& pending) { return pending.second.writer_lost(); });
}

void RecordCursor::require_group() const {
  if (fetcher_->options().group.empty()) {
    throw Error{ErrorCode::invalid_argument, "only a reader in a group has a position to store"};
  }
}

void RecordCursor::mark_processed() {
  require_group();
  const auto lock = fetcher_->lock();
  note_progress();
  check_failures();
  for (const auto& state : fetcher_->states()) {
    acknowledge(*state, state->progress.delivered);
    if (!state->is(Ownership::held) || state->progress.processed != state->progress.stored)
      fetcher_->schedule_advance(state);
  }
  for (const auto& state : std::exchange(fetcher_->lost(), {})) {
    if (state->progress.unacked) throw eviction(*state, fetcher_->options().group);
  }
}

void RecordCursor::mark_processed(std::string_view topic, std::uint32_t partition,
                                  Offset position) {
  require_group();
  const auto lock = fetcher_->lock();
  note_progress();
  check_failures();
  const auto& states = fetcher_->subscription_of(topic).states();
  const auto found = states.find(partition);
  if (found == states.end() || position > found->second->progress.delivered) {
    throw make_error(ErrorCode::evicted,
                     "this member of group {} does not hold offset {} of partition {} of topic {}",
                     quote(fetcher_->options().group), position - 1, partition, quote(topic));
  }
  PartitionState& state = *found->second;
  acknowledge(state,
              state.progress.moved_back ? position : std::max(state.progress.processed, position));
  fetcher_->schedule_advance(found->second);
}

}  // namespace runnel::consumer
