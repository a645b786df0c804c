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

void QueueState::raise_floor(Offset floor) {
  fresh_ = std::max(fresh_, floor);
  finish(0, floor);
}

void QueueState::set_max_tries(std::uint32_t tries) {
  if (std::exchange(max_tries_, tries) != tries) settings_changed_ = true;
}

QueueCounts QueueState::counts(Offset end) const {
  return {ready_.size() + std::max(end, fresh_) - fresh_,
          open_.size() - ready_.size() - dead_.size(), floor(), max_tries_};
}

std::optional<Delivery> QueueState::take(Offset end, std::uint64_t secret,
                                         std::optional<Instant> expires) {
  if ((ready_.empty() ? fresh_ : *ready_.begin()) >= end) return std::nullopt;
  if (ready_.empty() && open_.size() >= max_open_items) return std::nullopt;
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

void QueueState::settle(const Lease& lease, Verdict verdict) {
  const Offset offset = lease.item;
  if (verdict == Verdict::ack) {
    changed_.insert(offset);
    return finish(offset, offset + 1);
  }
  Item& item = open_.at(offset);
  unlist(offset, item);
  if (verdict == Verdict::reject || (item.expires && item.tries >= max_tries_)) {
    // It is stored as leased until its letter is, so a restart in between gives it no further try.
    dead_.insert(offset);
    return;
  }
  if (item.expires) changed_.insert(offset);
  item = {.tries = item.tries};
  ready_.insert(offset);
}

void QueueState::expire(Instant now) {
  while (!expiries_.empty() && expiries_.begin()->first <= now)
    settle({expiries_.begin()->second}, Verdict::release);
}

std::vector<Delivery> QueueState::dead(std::size_t most) const {
  std::vector<Delivery> oldest;
  for (auto next = dead_.begin(); next != dead_.end() && oldest.size() < most; ++next)
    oldest.push_back({{*next}, open_.at(*next).tries});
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
    const Timestamp expires = item.expires ? now.wall + (*item.expires - now.steady) : Timestamp{};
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
  if (entry.secret == 0) {
    ready_.insert(entry.item);
    return;
  }
  // The cap is for a clock that has been set back.
  const Duration left = Duration{entry.expires_ns} - now.wall.time_since_epoch();
  item.expires = now.steady + std::min<Duration>(left, longest_lease);
  expiries_.emplace(*item.expires, entry.item);
}

// An item that the entries pass over was merely held.
void QueueState::open_up_to(Offset end) {
  if (end > fresh_ && end - fresh_ > max_open_items - open_.size())
    throw Error{ErrorCode::damaged, "the queue's stored state has more open items than can be"};
  for (; fresh_ < end; ++fresh_) {
    open_.try_emplace(fresh_);
    ready_.insert(fresh_);
  }
}

void QueueState::unlist(Offset offset, const Item& item) {
  ready_.erase(offset);
  dead_.erase(offset);
  if (item.expires) expiries_.erase({*item.expires, offset});
}

void QueueState::finish(Offset first, Offset end) {
  for (auto next = open_.lower_bound(first); next != open_.end() && next->first < end;
       next = open_.erase(next))
    unlist(next->first, next->second);
  changed_.erase(changed_.begin(), changed_.lower_bound(floor()));
}

}  // namespace runnel::queue
