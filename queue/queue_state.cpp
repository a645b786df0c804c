#include "queue/queue_state.h"

#include <algorithm>
#include <utility>

namespace runnel::queue {
namespace {

void add_done_run(std::vector<QueueState::JournalEntry>& entries, Offset first, Offset end) {
  for (; first < end; first += entries.back().done) {
    const auto count = static_cast<std::uint32_t>(std::min<Offset>(end - first, UINT32_MAX));
    entries.push_back({.item = first, .done = count});
  }
}

}  // namespace

std::string format_lease(const Lease& lease) {
  return fmt::format("{}-{}", lease.item, lease.secret);
}

Lease parse_lease(std::string_view text) {
  const std::size_t dash = std::min(text.find('-'), text.size());
  const auto item = whole_number(text.substr(0, dash));
  const auto secret = whole_number(text.substr(std::min(dash + 1, text.size())));
  if (!item || !secret) throw Error{ErrorCode::invalid_argument, quote(text) + " is not a lease"};
  return {*item, *secret};
}

void QueueState::raise_floor(Offset floor) {
  fresh_ = std::max(fresh_, floor);
  finish(0, floor);
}

void QueueState::alter(const QueueSettings& settings) {
  const QueueRules altered{settings.max_tries.value_or(rules_.max_tries),
                           settings.backoff.value_or(rules_.backoff),
                           settings.max_backoff.value_or(rules_.max_backoff)};
  if (std::exchange(rules_, altered) != altered) settings_changed_ = true;
}

QueueCounts QueueState::counts(Offset end) const {
  const std::uint64_t fresh = std::max(end, fresh_) - fresh_;
  return {
      ready_.size() + fresh - std::min<std::uint64_t>(fresh, delayed_.size() - delayed_and_open_),
      open_.size() - ready_.size() - dead_.size() - delayed_and_open_, delayed_.size()};
}

void QueueState::delay_new(Offset item, Instant until) {
  const bool is_untried = item >= fresh_ || (ready_.contains(item) && open_.at(item).tries == 0);
  if (is_untried && !delayed_.contains(item)) start_delay(item, until);
}

void QueueState::start_delay(Offset offset, Instant until) {
  ready_.erase(offset);
  delayed_[offset] = until;
  wakings_.emplace(until, offset);
  delayed_and_open_ += open_.count(offset);
}

void QueueState::end_delay(Offset offset) {
  const auto ended = delayed_.extract(offset);
  if (!ended) return;
  wakings_.erase({ended.mapped(), offset});
  delayed_and_open_ -= open_.count(offset);
}

bool QueueState::has_room() const {
  return open_.size() < max_open_items + std::min(delayed_and_open_, max_delayed_items);
}

Duration QueueState::backoff_after(std::uint32_t tries) const {
  // Any more doublings are past the longest delay, or overflow.
  constexpr std::uint32_t most_doublings = 31;
  return std::min(rules_.backoff * (std::int64_t{1} << std::min(tries - 1, most_doublings)),
                  std::max(rules_.max_backoff, rules_.backoff));
}

std::optional<Delivery> QueueState::take(Offset end, std::uint64_t secret,
                                         std::optional<Instant> expires) {
  while (ready_.empty() && fresh_ < end && delayed_.contains(fresh_) && has_room())
    open_up_to(fresh_ + 1);
  if ((ready_.empty() ? fresh_ : *ready_.begin()) >= end) return std::nullopt;
  if (ready_.empty() && !has_room()) return std::nullopt;
  const Lease lease{ready_.empty() ? fresh_++ : ready_.extract(ready_.begin()).value(), secret};
  Item& item = open_[lease.item];
  item.secret = secret;
  return expires ? start_lease(lease, *expires) : Delivery{lease, item.tries};
}

Delivery QueueState::start_lease(const Lease& hold, Instant expires) {
  extend(hold, expires);
  return {hold, ++open_.at(hold.item).tries};
}

bool QueueState::is_current(const Lease& lease) const {
  const auto found = open_.find(lease.item);
  return found != open_.end() && lease.secret != 0 && found->second.secret == lease.secret &&
         !dead_.contains(lease.item);
}

void QueueState::extend(const Lease& lease, Instant expires) {
  Item& item = open_.at(lease.item);
  unlist(lease.item, item);
  expiries_.emplace(*(item.expires = expires), lease.item);
  changed_.insert(lease.item);
}

void QueueState::settle(const Lease& lease, const Settlement& settlement, Instant now) {
  const Offset offset = lease.item;
  if (settlement.verdict == Verdict::ack) {
    changed_.insert(offset);
    return finish(offset, offset + 1);
  }
  Item& item = open_.at(offset);
  unlist(offset, item);
  if (settlement.verdict == Verdict::give_back && item.expires) {
    item = {.tries = item.tries - 1};
    changed_.insert(offset);
  }
  const bool was_a_try = item.expires.has_value();
  if (settlement.verdict == Verdict::reject || (was_a_try && item.tries >= rules_.max_tries)) {
    // It is stored as leased until its letter is, so a restart in between gives it no further try.
    dead_[offset] = settlement.reason;
    return;
  }
  item = {.tries = item.tries};
  ready_.insert(offset);
  if (!was_a_try) return;
  changed_.insert(offset);
  const Duration delay = settlement.delay ? Duration{*settlement.delay} : backoff_after(item.tries);
  if (delay > 0s) start_delay(offset, now + delay);
}

Instant QueueState::next_expiry() const {
  return std::min(expiries_.empty() ? Instant::max() : expiries_.begin()->first,
                  wakings_.empty() ? Instant::max() : wakings_.begin()->first);
}

void QueueState::expire(Instant now) {
  while (!expiries_.empty() && expiries_.begin()->first <= now) {
    const auto [time, offset] = *expiries_.begin();
    settle({offset}, {Verdict::release}, time);
  }
  while (!wakings_.empty() && wakings_.begin()->first <= now) {
    const Offset offset = wakings_.begin()->second;
    end_delay(offset);
    if (open_.contains(offset)) ready_.insert(offset);
  }
}

std::vector<DeadItem> QueueState::dead(std::size_t most) const {
  std::vector<DeadItem> oldest;
  for (auto next = dead_.begin(); next != dead_.end() && oldest.size() < most; ++next)
    oldest.push_back({{{next->first}, open_.at(next->first).tries}, next->second});
  return oldest;
}

void QueueState::bury(std::span<const Offset> items) {
  for (const Offset offset : items) finish(offset, offset + 1);
}

std::vector<QueueState::JournalEntry> QueueState::take_changes(bool all,
                                                               std::span<const Offset> buried,
                                                               Moment now) {
  settings_changed_ = false;
  std::set<Offset> changed = std::exchange(changed_, {});
  const std::set<Offset> leaving(buried.begin(), buried.end());
  std::vector<JournalEntry> entries;
  const auto add_open = [&](Offset offset, const Item& item) {
    const std::optional<Instant> end =
        delayed_.contains(offset) ? delayed_.at(offset) : item.expires;
    const Timestamp expires = end ? now.wall + (*end - now.steady) : Timestamp{};
    entries.push_back(
        {offset, item.expires ? item.secret : 0, expires.time_since_epoch().count(), item.tries});
  };
  if (all) {
    Offset listed = floor();
    for (const auto& [offset, item] : open_) {
      if (leaving.contains(offset)) continue;
      add_done_run(entries, std::exchange(listed, offset + 1), offset);
      add_open(offset, item);
    }
    add_done_run(entries, listed, fresh_);
    return entries;
  }
  changed.insert(buried.begin(), buried.end());
  for (const Offset offset : changed) {
    if (open_.contains(offset) && !leaving.contains(offset)) {
      add_open(offset, open_.at(offset));
    } else {
      add_done_run(entries, offset, offset + 1);
    }
  }
  return entries;
}

void QueueState::apply(const JournalEntry& entry, Moment now) {
  if (entry.done > 0) {
    open_up_to(entry.item);
    fresh_ = std::max(fresh_, entry.item + entry.done);
    return finish(entry.item, entry.item + entry.done);
  }
  open_up_to(entry.item + 1);
  const auto found = open_.find(entry.item);
  if (found == open_.end()) return;
  unlist(entry.item, found->second);
  Item& item = found->second = {.secret = entry.secret, .tries = entry.tries};
  // The caps are for a clock that has been set back.
  const Duration left = Duration{entry.expires_ns} - now.wall.time_since_epoch();
  if (entry.secret == 0) {
    ready_.insert(entry.item);
    if (entry.expires_ns != 0)
      start_delay(entry.item, now.steady + std::min<Duration>(left, limits::delay));
    return;
  }
  item.expires = now.steady + std::min<Duration>(left, limits::lease);
  expiries_.emplace(*item.expires, entry.item);
}

// An item that the entries pass over was merely held.
void QueueState::open_up_to(Offset end) {
  if (end > fresh_ && end - fresh_ > max_open_items + max_delayed_items - open_.size())
    throw Error{ErrorCode::damaged, "the queue's stored state has more open items than can be"};
  for (; fresh_ < end; ++fresh_) {
    open_.try_emplace(fresh_);
    if (delayed_.contains(fresh_)) {
      ++delayed_and_open_;
    } else {
      ready_.insert(fresh_);
    }
  }
}

void QueueState::unlist(Offset offset, const Item& item) {
  ready_.erase(offset);
  dead_.erase(offset);
  end_delay(offset);
  if (item.expires) expiries_.erase({*item.expires, offset});
}

void QueueState::finish(Offset first, Offset end) {
  for (auto next = open_.lower_bound(first); next != open_.end() && next->first < end;
       next = open_.erase(next))
    unlist(next->first, next->second);
  for (auto next = delayed_.lower_bound(first); next != delayed_.end() && next->first < end;)
    end_delay((next++)->first);
  changed_.erase(changed_.begin(), changed_.lower_bound(floor()));
}

}  // namespace runnel::queue
