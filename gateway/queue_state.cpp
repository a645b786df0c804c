#include "gateway/queue_state.h"

#include <runnel/units.h>

#include <algorithm>

#include "stream/credentials.h"

namespace runnel::gateway {
namespace {

constexpr std::size_t max_window_bytes = 64_MiB;
constexpr std::size_t max_taken_bytes = 8_MiB;

}  // namespace

void QueueState::restore(Offset floor, const std::vector<Entry>& entries, Instant now,
                         Timestamp wall_time) {
  floor_ = loaded_ = floor;
  for (const Entry& entry : entries) {
    if (entry.item < floor || entry.item - floor >= max_window_items) continue;
    window_.resize(std::max<std::size_t>(window_.size(), entry.item - floor + 1));
    Item& item =
        at(entry.item) = {.secret = entry.secret, .tries = entry.tries, .done = entry.done != 0};
    // The cap is for a clock that has been set back.
    if (entry.secret != 0)
      item.expires =
          now + std::min<Duration>(Duration{entry.expires_ns} - wall_time.time_since_epoch(),
                                   longest_lease);
  }
  for (Offset offset = floor; offset < floor + window_.size(); ++offset) {
    done_ += at(offset).done ? 1 : 0;
    if (at(offset).secret == 0) continue;
    ++leased_;
    expiries_.emplace(*at(offset).expires, offset);
  }
}

std::size_t QueueState::appetite(std::size_t wanted) const {
  const std::size_t loaded = loaded_ - floor_;
  if (loaded < window_.size()) return window_.size() - loaded;
  if (ready_.size() >= wanted || bytes_ >= max_window_bytes) return 0;
  return max_window_items - window_.size();
}

void QueueState::load(std::string_view value) {
  const Offset offset = loaded_++;
  if (offset - floor_ == window_.size()) window_.emplace_back();
  Item& item = at(offset);
  if (item.done) return raise_floor();
  item.value = std::make_shared<const std::string>(value);
  bytes_ += value.size();
  if (item.secret == 0) ready_.insert(offset);
}

std::vector<TakenItem> QueueState::take(std::size_t count, std::optional<Instant> expires) {
  std::vector<TakenItem> taken;
  for (std::size_t bytes = 0; taken.size() < count && bytes < max_taken_bytes && !ready_.empty();) {
    const Offset offset = ready_.extract(ready_.begin()).value();
    Item& item = at(offset);
    item.secret = random_id();
    ++leased_;
    if (expires) {
      ++item.tries;
      extend({offset, item.secret}, *expires);
    }
    bytes += item.value->size();
    taken.push_back({{offset, item.secret}, item.tries, item.value});
  }
  return taken;
}

bool QueueState::is_current(const Lease& lease) const {
  return lease.item >= floor_ && lease.item < loaded_ && lease.secret != 0 &&
         window_[lease.item - floor_].secret == lease.secret;
}

void QueueState::extend(const Lease& lease, Instant expires) {
  Item& item = at(lease.item);
  if (item.expires) expiries_.erase({*item.expires, lease.item});
  expiries_.emplace(*(item.expires = expires), lease.item);
  changed_.insert(lease.item);
}

void QueueState::settle(const Lease& lease, Verdict verdict) {
  const Offset offset = lease.item;
  Item& item = at(offset);
  const std::optional<Instant> expires = std::exchange(item.expires, std::nullopt);
  item.secret = 0;
  --leased_;
  if (expires) {
    expiries_.erase({*expires, offset});
    changed_.insert(offset);
  }
  if (verdict == Verdict::release && (!expires || item.tries < max_tries)) {
    ready_.insert(offset);
    return;
  }
  if (verdict != Verdict::ack) dead.push_back({lease, item.tries, item.value});
  bytes_ -= std::exchange(item.value, nullptr)->size();
  item.done = true;
  ++done_;
  changed_.insert(offset);
  raise_floor();
}

void QueueState::raise_floor() {
  for (; floor_ < loaded_ && window_.front().done; window_.pop_front()) {
    changed_.erase(floor_++);
    --done_;
  }
}

void QueueState::expire(Instant now) {
  while (!expiries_.empty() && expiries_.begin()->first <= now)
    settle({expiries_.begin()->second}, Verdict::release);
}

QueueCounts QueueState::counts(Offset end) const {
  return {std::max(end, loaded_) - floor_ - done_ - leased_, leased_, floor_, max_tries};
}

std::vector<QueueState::Entry> QueueState::take_changes(bool all, Instant now,
                                                        Timestamp wall_time) {
  for (Offset offset = floor_; all && offset < loaded_; ++offset) {
    if (at(offset).tries > 0 || at(offset).done) changed_.insert(offset);
  }
  std::vector<Entry> entries;
  for (const Offset offset : std::exchange(changed_, {})) {
    const Item& item = at(offset);
    const Timestamp expires = item.expires ? wall_time + (*item.expires - now) : Timestamp{};
    entries.push_back({offset, item.expires ? item.secret : 0, expires.time_since_epoch().count(),
                       item.tries, item.done ? 1U : 0U});
  }
  return entries;
}

}  // namespace runnel::gateway
