#include "broker/common/appends.h"

#include <runnel/units.h>

#include <algorithm>

namespace runnel::broker {
namespace {

// The limit for one user. It is twice what one writer has under way with 32 flushes of the largest
// size.
constexpr std::uint64_t most_uncommitted_bytes = 4_GiB;
// A writer learns of the cap from a commit, so the flushes that it has under way may lie past it.
constexpr std::uint64_t least_bytes_past_cap = 64_MiB;
constexpr std::uint64_t most_bytes_past_cap = format::max_batch_bytes;

}  // namespace

Error not_granted(SegmentId segment) {
  return make_error(ErrorCode::not_granted, "this connection may not use segment {}", raw(segment));
}

Appends::Tail* Appends::find(SegmentId segment) {
  const auto found = tails_.find(segment);
  return found == tails_.end() ? nullptr : &found->second;
}

Appends::Tail& Appends::open_tail(SegmentId segment) {
  Tail* const tail = find(segment);
  if (tail == nullptr || !tail->takes_bytes()) throw not_granted(segment);
  return *tail;
}

void Appends::open(SegmentId segment, Owner owner) {
  const std::lock_guard lock{mutex_};
  tails_[segment].owner = std::move(owner);
}

void Appends::reveal(SegmentId segment, std::uint64_t sequence, SyncPoint point) {
  unsynced_.push_back({segment, sequence, point});
}

void Appends::note_synced(SyncPoint point) {
  for (; !unsynced_.empty() && unsynced_.front().point <= point; unsynced_.pop_front()) {
    const std::lock_guard lock{mutex_};
    if (Tail* const tail = find(unsynced_.front().segment))
      tail->answered_sequence = unsynced_.front().sequence;
  }
}

std::optional<FilePosition> Appends::written_end(SegmentId segment) {
  const std::lock_guard lock{mutex_};
  const Tail* const tail = find(segment);
  if (tail == nullptr) return std::nullopt;
  return std::min(tail->failed,
                  tail->unfinished.empty() ? tail->submitted : *tail->unfinished.begin());
}

void Appends::commit(SegmentId segment, FilePosition end) {
  const std::lock_guard lock{mutex_};
  if (Tail* const tail = find(segment))
    uncommitted_[tail->owner.user] -= raw(end) - raw(std::exchange(tail->committed, end));
}

void Appends::seal(SegmentId segment) {
  const std::lock_guard lock{mutex_};
  if (Tail* const tail = find(segment)) tail->is_sealed = true;
}

bool Appends::is_being_written(SegmentId segment) {
  const std::lock_guard lock{mutex_};
  const Tail* const tail = find(segment);
  return tail != nullptr && !tail->unfinished.empty();
}

void Appends::forget(SegmentId segment) {
  const std::lock_guard lock{mutex_};
  const auto entry = tails_.extract(segment);
  if (!entry) return;
  const Tail& tail = entry.mapped();
  std::uint64_t& bytes = uncommitted_[tail.owner.user];
  bytes -= raw(tail.reach) - raw(tail.committed);
  if (bytes == 0) uncommitted_.erase(tail.owner.user);
}

void Appends::clear() {
  const std::lock_guard lock{mutex_};
  tails_.clear();
  uncommitted_.clear();
  unsynced_.clear();
}

void Appends::set_cap(std::uint64_t max_bytes, std::uint64_t stored_bytes) {
  allowance_under_cap_ = max_bytes - std::min(max_bytes, stored_bytes) +
                         std::clamp(max_bytes, least_bytes_past_cap, most_bytes_past_cap);
}

std::uint64_t Appends::allowance_of(UserId user) const {
  return std::min(allowance_under_cap_.load(),
                  user == admin_id ? UINT64_MAX : most_uncommitted_bytes);
}

Appends::Owner Appends::owner_of(SegmentId segment) {
  const std::lock_guard lock{mutex_};
  return open_tail(segment).owner;
}

bool Appends::is_open(SegmentId segment) {
  const std::lock_guard lock{mutex_};
  const Tail* const tail = find(segment);
  return tail != nullptr && tail->takes_bytes();
}

FilePosition Appends::begin(SegmentId segment, const Write& write) {
  const std::lock_guard lock{mutex_};
  Tail& tail = open_tail(segment);
  if (write.position != tail.submitted && write.position != format::next_block(tail.submitted)) {
    throw make_error(ErrorCode::invalid_argument,
                     "the relay only appends, and segment {} ends at byte {}, not at {}",
                     raw(segment), raw(tail.submitted), raw(write.position));
  }
  // A record may look like such a header by chance. This error makes its writer take a new segment,
  // and the record then no longer fits its place.
  if (write.answered_sequence > tail.answered_sequence) {
    throw make_error(ErrorCode::not_granted,
                     "the bytes say that flush {} is committed, and it is not",
                     write.answered_sequence);
  }
  std::uint64_t& uncommitted = uncommitted_[tail.owner.user];
  const auto total_with = [&](FilePosition reach) {
    return uncommitted + raw(reach) - raw(tail.reach);
  };
  const FilePosition end = write.position + write.bytes;
  const std::uint64_t allowance = allowance_of(tail.owner.user);
  FilePosition reach = std::max(tail.reach, format::next_block(end + write.ahead));
  // Space that is only taken ahead must leave most of the allowance to records.
  if (total_with(reach) > allowance / 4) reach = std::max(tail.reach, format::next_block(end));
  if (reach > tail.reach && total_with(reach) > allowance) {
    throw make_error(ErrorCode::disk_full,
                     "this user has written {} bytes that it has not committed, and the store has "
                     "room for {} of those",
                     uncommitted, allowance);
  }
  uncommitted = total_with(reach);
  tail.submitted = end;
  tail.unfinished.insert(write.position);
  return tail.reach = reach;
}

void Appends::finish(SegmentId segment, FilePosition position, bool has_failed) {
  const std::lock_guard lock{mutex_};
  Tail* const tail = find(segment);
  if (tail == nullptr) return;
  tail->unfinished.extract(position);
  if (has_failed) tail->failed = std::min(tail->failed, position);
}

}  // namespace runnel::broker
