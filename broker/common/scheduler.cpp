#include "broker/common/scheduler.h"

namespace runnel::broker {

void Scheduler::tick() {
  const Instant now = loop_.now();
  for (Agenda* const agenda : agendas_) agenda->due_up_to_ = now;
}

bool Scheduler::run() {
  bool has_worked = !after_sync_.empty();
  for (const Task& task : std::exchange(after_sync_, {})) task();
  for (Agenda* const agenda : agendas_) has_worked = agenda->run() || has_worked;
  if (has_worked) return true;

  Instant next = Instant::max();
  for (const Agenda* const agenda : agendas_) {
    if (agenda->rules_.is_punctual && !agenda->queue_.empty() && !agenda->has_due_work())
      next = std::min(next, agenda->queue_.begin()->first);
  }
  if (next == Instant::max()) return false;
  // A timer cannot be cancelled, so a distant time is left to the round of a later tick.
  const Instant now = loop_.now();
  if (next < now + 2 * tick_ && (next < wakes_at_ || wakes_at_ <= now)) {
    wakes_at_ = next;
    wake_in_(std::max(next - now, Duration{}));
  }
  return false;
}

Agenda::Agenda(Scheduler& scheduler, std::function<void(Id)> work, ChoreRules rules)
    : scheduler_{scheduler}, work_{std::move(work)}, rules_{std::move(rules)} {
  if (rules_.first_pause == Duration{}) rules_.first_pause = scheduler_.tick_;
  if (rules_.longest_pause == Duration{}) rules_.longest_pause = 32 * scheduler_.tick_;
  scheduler_.agendas_.push_back(this);
}

void Agenda::add(Id id, Instant time) {
  if (const Backoff* const backoff = backoff_of(id)) time = std::max(time, backoff->until());
  const auto [place, is_new] = places_.try_emplace(id);
  if (!is_new) {
    if (place->second->first <= time) return;
    queue_.erase(place->second);
  }
  place->second = queue_.emplace(time, id);
}

void Agenda::remove(Id id) {
  if (const auto place = places_.extract(id)) queue_.erase(place.mapped());
}

const Backoff* Agenda::backoff_of(Id id) const {
  const auto found = failures_.find(id);
  return found == failures_.end() ? nullptr : &found->second;
}

void Agenda::note_failure(Id id, const Error& error) {
  Backoff& backoff =
      failures_.try_emplace(id, rules_.first_pause, rules_.longest_pause).first->second;
  backoff.fail(error, now());
  remove(id);
  add(id, backoff.until());
}

void Agenda::cut_pause_short(Id id) {
  if (const auto found = failures_.find(id); found != failures_.end()) found->second.cut_short();
}

void Agenda::retry_now() {
  for (auto& [id, backoff] : failures_) {
    backoff.cut_short();
    add(id, due_up_to_);
  }
}

MaybeError Agenda::trouble() const {
  return failures_.empty() ? MaybeError{} : failures_.begin()->second.failure();
}

bool Agenda::run() {
  if (rules_.is_punctual && !queue_.empty()) due_up_to_ = now();
  std::size_t count = 0;
  while (count < rules_.per_round && has_due_work() && (!rules_.may_run || rules_.may_run())) {
    ++count;
    const Id id = queue_.begin()->second;
    remove(id);
    try {
      work_(id);
      if (!rules_.ends_later) forget_failures(id);
    } catch (const Error& error) {
      note_failure(id, error);
    }
    // Work that asks to go on at once has had as much as one round can spare.
    const auto again = places_.find(id);
    if (again != places_.end() && again->second->first <= due_up_to_) break;
  }
  return count > 0;
}

}  // namespace runnel::broker
