#include "broker/queues/queue_state.h"

#include <algorithm>

#include "stream/base/rare_path.h"

namespace runnel::broker {
namespace {

constexpr std::size_t all = INT32_MAX;

ItemRun in_stage(const ItemRun& run, Stage stage, QueueTime due = {}, std::string reason = {}) {
  return {run.first, run.end, stage, run.tries, 0, due, std::move(reason)};
}

}  // namespace

// A wall clock that has been set back since the queue was stored must not lengthen its leases.
QueueState::QueueState(Catalog& catalog, const EventLoop& loop, StoredQueue stored)
    : tables_{catalog},
      loop_{loop},
      stored_{std::move(stored)},
      start_{loop.now() - stored_.time -
             std::max<Duration>(loop.wall_time() - stored_.wall_time, 0s)},
      next_due_{count(Stage::leased) + count(Stage::delayed) > 0 ? 0s : QueueTime::max()} {}

Offset QueueState::floor() const {
  const std::vector<ItemRun> oldest = tables_.runs_within(topic(), 0, fresh(), 1);
  return oldest.empty() ? fresh() : oldest[0].first;
}

std::vector<ItemRun> QueueState::runs(Stage stage, std::size_t most, const ItemRun& after) const {
  if (count(stage) == 0) return {};
  return tables_.runs_in(topic(), stage, after, QueueTime::max(), most);
}

std::optional<Instant> QueueState::next_due() const {
  if (next_due_ == QueueTime::max()) return std::nullopt;
  return start_ + next_due_;
}

void QueueState::alter(const QueueRules& rules) {
  stored_.rules = rules;
  save();
}

void QueueState::delay(Offset first, Offset end, Duration length) {
  const QueueTime due = now() + length;
  if (first < fresh()) {
    for (const ItemRun& run : tables_.runs_within(topic(), first, end, all)) {
      if (run.stage == Stage::ready && run.tries == 0)
        put(in_stage(cut(run, first, end), Stage::delayed, due));
    }
  }
  list_up_to(first);
  if (fresh() < end) put({std::exchange(stored_.fresh, end), end, Stage::delayed, 0, 0, due});
  save();
}

ItemRun QueueState::take(const ItemRun& ready, std::uint64_t secret,
                         std::optional<Duration> lease) {
  if (ready.first < fresh()) {
    cut(tables_.runs_within(topic(), ready.first, ready.end, 1).at(0), ready.first, ready.end);
  } else {
    stored_.fresh = ready.end;
  }
  ItemRun taken =
      lease ? in_stage(ready, Stage::leased, now() + *lease) : in_stage(ready, Stage::held);
  taken.tries += lease ? 1 : 0;
  taken.secret = secret;
  put(taken);
  save();
  return taken;
}

bool QueueState::is_current(const ItemRun& run, std::uint64_t secret) const {
  return run.secret == secret &&
         (run.stage == Stage::held || (run.stage == Stage::leased && run.due > now()));
}

void QueueState::check_current(std::span<const Claimed> leases, Offset end) const {
  std::optional<Error> first_fault;
  bool are_all_done = true;
  const auto note = [&](ErrorCode code, std::string text) {
    if (!first_fault) first_fault.emplace(code, std::move(text));
  };
  const auto note_unlisted = [&](Offset item, Offset unlisted_end) {
    if (item >= unlisted_end) return;
    are_all_done = are_all_done && unlisted_end <= fresh();
    if (item >= end)
      return note(ErrorCode::conflict, fmt::format("the queue has no item {}", item));
    if (item >= fresh())
      return note(ErrorCode::conflict, fmt::format("item {} is not leased", item));
    note(ErrorCode::item_done,
         fmt::format("item {} is done already, by an ack or as a dead letter", item));
  };
  for (const Claimed& lease : leases) {
    Offset next = lease.first;
    for (const ItemRun& run : tables_.runs_within(topic(), lease.first, lease.end, all)) {
      // To its taker, an item is done as soon as it is dead.
      if (run.stage >= Stage::dead && !run.is_only_suspected()) continue;
      note_unlisted(std::exchange(next, run.end), run.first);
      are_all_done = false;
      if (is_current(run, lease.secret)) continue;
      note(ErrorCode::conflict, fmt::format("the lease on item {} has run out or was given back",
                                            std::max(run.first, lease.first)));
    }
    note_unlisted(next, lease.end);
  }
  if (!first_fault) return;
  if (first_fault->code() == ErrorCode::item_done && !are_all_done)
    throw make_error(ErrorCode::conflict, "{}, but others of these leases are not",
                     first_fault->what());
  throw Error{*first_fault};
}

void QueueState::settle(const wire::SettleItemsT& request, Offset end) {
  std::vector<std::pair<std::uint64_t, Offset>> sorted;
  sorted.reserve(request.leases.size());
  for (const wire::QueueLease& lease : request.leases) {
    // The catalog's integers are signed.
    sorted.emplace_back(lease.secret(), std::min<Offset>(lease.item(), INT64_MAX - 1));
  }
  std::ranges::sort(sorted);
  std::vector<Claimed> leases;
  for (const auto& [secret, item] : sorted) {
    if (leases.empty() || leases.back().secret != secret || leases.back().end < item)
      leases.push_back({item, item, secret});
    leases.back().end = item + 1;
  }
  const bool gives_back =
      request.verdict == wire::Verdict::GiveBack || request.verdict == wire::Verdict::Unreadable;
  if (!gives_back) check_current(leases, end);
  for (const auto& [first, last, secret] : leases) {
    for (const ItemRun& run : tables_.runs_within(topic(), first, last, all)) {
      if (!gives_back || is_current(run, secret)) apply(cut(run, first, last), request);
    }
  }
  save();
}

void QueueState::apply(ItemRun run, const wire::SettleItemsT& request) {
  using enum wire::Verdict;
  std::optional<Duration> time;
  if (request.time_ms) time = std::chrono::milliseconds{*request.time_ms};
  if (request.verdict == Ack) return;
  if (request.verdict == Reject) {
    put(in_stage(run, Stage::dead, {}, request.reason.empty() ? "rejected" : request.reason));
  } else if (request.verdict == Unreadable) {
    if (run.stage == Stage::leased) --run.tries;
    put(in_stage(run, Stage::dead));
  } else if (run.stage == Stage::held) {
    put(in_stage(run, Stage::ready));
  } else if (request.verdict == Release) {
    end_try(run, now(), time, "it was released");
  } else if (request.verdict == Extend) {
    run.due = now() + time.value();
    put(run);
  } else {
    --run.tries;
    put(in_stage(run, Stage::ready));
  }
}

void QueueState::end_try(const ItemRun& run, QueueTime time, std::optional<Duration> delay,
                         std::string_view how) {
  if (run.tries >= rules().max_tries) {
    rare_path<"queues: an item runs out of tries">();
    return put(in_stage(run, Stage::dead, {}, fmt::format("out of tries: {}", how)));
  }
  const QueueTime due = time + delay.value_or(backoff_after(run.tries));
  put(due > now() ? in_stage(run, Stage::delayed, due) : in_stage(run, Stage::ready));
}

Duration QueueState::backoff_after(std::uint32_t tries) const {
  // Any more doublings are past the longest delay, or overflow.
  constexpr std::uint32_t most_doublings = 31;
  return std::min(rules().backoff * (std::int64_t{1} << std::min(tries - 1, most_doublings)),
                  std::max(rules().max_backoff, rules().backoff));
}

bool QueueState::forget_before(Offset first, std::size_t most) {
  if (first <= forgotten_up_to_) return false;
  const std::vector<ItemRun> deleted = tables_.runs_within(topic(), 0, first, most);
  for (const ItemRun& run : deleted) cut(run, 0, first);
  if (deleted.size() < most) forgotten_up_to_ = first;
  const bool skips = std::exchange(stored_.fresh, std::max(fresh(), first)) < first;
  if (skips || !deleted.empty()) save();
  return forgotten_up_to_ < first;
}

bool QueueState::catch_up(Offset first_stored, std::size_t most) {
  if (std::exchange(has_stale_holds_, false)) {
    for (const ItemRun& run : runs(Stage::held, all)) overwrite(in_stage(run, Stage::ready));
  }
  const bool has_deleted_items = forget_before(first_stored, most);
  const QueueTime time = now();
  if (time < next_due_) return has_deleted_items;
  next_due_ = QueueTime::max();
  for (const Stage stage : {Stage::leased, Stage::delayed}) {
    const std::vector<ItemRun> over = tables_.runs_in(topic(), stage, {}, time, most);
    for (const ItemRun& run : over) {
      cut(run, run.first, run.end);
      if (stage == Stage::leased) {
        end_try(run, run.due, std::nullopt, "its lease ran out");
      } else {
        put(in_stage(run, Stage::ready));
      }
    }
    if (!over.empty()) save();
    for (const ItemRun& next : runs(stage, 1)) next_due_ = std::min(next_due_, next.due);
  }
  return has_deleted_items || next_due_ <= time;
}

void QueueState::revive(Offset first, Offset end) {
  for (const ItemRun& run : tables_.runs_within(topic(), first, end, all))
    put(in_stage(cut(run, first, end), Stage::ready));
  save();
}

void QueueState::overwrite(const ItemRun& run) {
  finish(run.first, run.end);
  put(run);
  save();
}

void QueueState::finish(Offset first, Offset end) {
  list_up_to(end);
  for (const ItemRun& run : tables_.runs_within(topic(), first, end, all)) cut(run, first, end);
  save();
}

void QueueState::list_up_to(Offset end) {
  if (fresh() < end) put({std::exchange(stored_.fresh, end), end});
}

// A row's key is the end of its run, so what stays behind the cut takes the place of the old row.
ItemRun QueueState::cut(ItemRun run, Offset first, Offset end) {
  ItemRun before = run;
  ItemRun after = run;
  before.end = run.first = std::max(run.first, first);
  after.first = run.end = std::min(run.end, end);
  if (after.size() > 0) {
    tables_.save_run(topic(), after);
  } else {
    tables_.forget_run(topic(), run);
  }
  if (before.size() > 0) tables_.save_run(topic(), before);
  stored_.counts[raw(run.stage)] -= run.size();
  return run;
}

void QueueState::put(const ItemRun& run) {
  tables_.save_run(topic(), run);
  stored_.counts[raw(run.stage)] += run.size();
  if (run.stage == Stage::leased || run.stage == Stage::delayed)
    next_due_ = std::min(next_due_, run.due);
}

void QueueState::save() {
  stored_.time = now();
  stored_.wall_time = loop_.wall_time();
  tables_.save(stored_);
}

}  // namespace runnel::broker
