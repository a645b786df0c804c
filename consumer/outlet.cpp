#include "consumer/outlet.h"

#include <algorithm>

namespace runnel::consumer {
namespace {

Gap describe_gap(const Entry& entry) {
  const Batch& batch = entry.batch;
  Gap gap{batch.partition->topic,
          batch.partition->index,
          batch.first_offset,
          batch.end_offset,
          entry.cause,
          {}};
  if (entry.failure) {
    gap.cause = Gap::Cause::damaged;
    gap.message = fmt::format("skipped damage: {}", entry.failure->what());
  } else {
    gap.message = fmt::format("offsets {} to {} of partition {} of topic {} {}", gap.first_offset,
                              gap.end_offset - 1, gap.partition, quote(gap.topic),
                              gap.cause == Gap::Cause::deleted
                                  ? "were deleted before they were read"
                                  : "are gone: the topic is buffered, and its machine went down");
  }
  return gap;
}

}  // namespace

void Outlet::note_progress() {
  if (!lease_.lane || lease_.lane->delivered == lease_.batch.first_offset) return;
  lease_.lane->delivered = lease_.batch.first_offset;
  lease_.lane->unacked = true;
  lease_.entry->batch = lease_.batch;
  if (touched_.empty() || touched_.back() != lease_.lane) touched_.push_back(lease_.lane);
}

void Outlet::return_lease() {
  if (!lease_.lane) return;
  note_progress();
  Lane& lane = *lease_.lane;
  if (feed_->options().ack_mode == AckMode::automatic)
    lane.processed = std::max(lane.processed, lease_.finished_with);
  lane.leased = false;
  if (lease_.batch.empty() && !lane.queue.empty()) lane.queue.pop_front();
  lease_ = {};
  feed_->poke();
}

void Outlet::end_lease() {
  const auto lock = feed_->lock();
  return_lease();
}

void Outlet::come_back() {
  return_lease();
  feed_->attended();
  if (feed_->options().ack_mode == AckMode::automatic) {
    for (const auto& lane : touched_) lane->processed = lane->delivered;
    if (!touched_.empty() && !feed_->options().group.empty()) feed_->poke();
    feed_->lost().clear();
  } else {
    // One is enough to have the next atomic commit refused.
    const std::shared_ptr<Lane> witness = feed_->lost().empty() ? nullptr : feed_->lost().back();
    std::erase_if(feed_->lost(),
                  [&](const auto& lane) { return !lane->unacked && lane != witness; });
  }
  touched_.clear();
}

bool Outlet::has_ready_entry(const Lane& lane) const {
  return !lane.queue.empty() && lane.queue.front()->state != Entry::State::announced &&
         lane.queue.front()->state != Entry::State::loading && lane.delivered < lane.limit &&
         is_open(lane, feed_->options().ack_mode);
}

std::shared_ptr<Lane> Outlet::next_lane(const Focus& focus) {
  if (focus.topic) {
    const Subscription& subscription = feed_->subscription_of(*focus.topic);
    check_partition(*focus.topic, focus.partition, subscription.topic().partitions());
    const auto found = subscription.lanes().find(focus.partition);
    if (found == subscription.lanes().end()) return nullptr;
    if (has_ready_entry(*found->second)) return found->second;
    if (!std::exchange(found->second->wanted, true)) feed_->poke();
    return nullptr;
  }
  const Lanes& lanes = feed_->lanes();
  for (std::size_t tried = 0; tried < lanes.size(); ++tried) {
    turn_ = (turn_ + 1) % lanes.size();
    if (has_ready_entry(*lanes[turn_])) return lanes[turn_];
  }
  return nullptr;
}

void Outlet::begin_lease(const std::shared_ptr<Lane>& lane) {
  lane->leased = true;
  lane->wanted = false;
  lease_ = {lane, lane->queue.front(), lane->queue.front()->batch};
}

// The lane's first entry is a gap, or could not be read.
std::optional<Gap> Outlet::pass_obstacle(Lane& lane) {
  const std::shared_ptr<Entry> entry = lane.queue.front();
  feed_->poke();
  if (entry->ungranted ||
      (entry->vanished && std::exchange(lane.rechecked, lane.delivered) != lane.delivered)) {
    // The broker raises its floor before it unlinks, so a new cursor shows whether it did.
    lane.restart_at(lane.delivered);
    return std::nullopt;
  }
  if (entry->failure &&
      (!feed_->options().skip_damage || entry->failure->code() != ErrorCode::damaged)) {
    // The next call reads it again: the cause may pass, or be repaired.
    entry->state = Entry::State::announced;
    lane.rechecked.reset();
    throw Error{*std::exchange(entry->failure, std::nullopt)};
  }
  lane.delivered = entry->batch.end_offset;
  lane.queue.pop_front();
  return describe_gap(*entry);
}

void Outlet::check_failures() {
  if (feed_->lasting_failure()) throw Error{*feed_->lasting_failure()};
  for (const auto& [id, subscription] : feed_->subscriptions()) {
    if (subscription.failure) throw Error{*subscription.failure};
  }
}

bool Outlet::lease_next(Instant deadline, const Focus& focus) {
  auto lock = feed_->lock();
  come_back();
  for (bool in_time = true;;) {
    check_failures();
    if (const std::shared_ptr<Lane> lane = next_lane(focus)) {
      if (lane->queue.front()->state == Entry::State::ready) {
        begin_lease(lane);
        return true;
      }
      const std::optional<Gap> gap = pass_obstacle(*lane);
      if (!gap) continue;
      touched_.push_back(lane);
      if (!feed_->options().on_gap) throw Error{ErrorCode::records_missed, gap->message};
      lock.unlock();
      feed_->options().on_gap(*gap);
      lock.lock();
      come_back();
      continue;
    }
    if (all_ended()) return false;
    if (const Status failure = feed_->take_failure()) throw Error{*failure};
    feed_->quiet();
    if (!in_time) return false;
    in_time = feed_->wait(lock, deadline);
  }
}

bool Outlet::lease_another(const Focus& focus) {
  const auto lock = feed_->lock();
  return_lease();
  const std::size_t turn = turn_;
  const std::shared_ptr<Lane> lane = next_lane(focus);
  if (!lane || lane->queue.front()->state != Entry::State::ready) {
    turn_ = turn;  // A gap or a failure opens the next call.
    return false;
  }
  begin_lease(lane);
  return true;
}

bool Outlet::all_ended() const {
  // A member with no share stands by: ending would pass for "all is read", and it may yet inherit.
  const bool standing_by = feed_->lanes().empty();
  return feed_->options().until != Until::never &&
         std::ranges::all_of(feed_->subscriptions(), [&](const auto& entry) {
           return entry.second.ended() && (!standing_by || entry.second.group_ended());
         });
}

bool Outlet::ended() {
  const auto lock = feed_->lock();
  // Only a read that finds nothing shows that the application is done with the last records.
  return !lease_.lane && touched_.empty() && all_ended();
}

bool Outlet::writer_was_lost() const {
  const auto lock = feed_->lock();
  return std::ranges::any_of(feed_->subscriptions(),
                             [](const auto& entry) { return entry.second.writer_lost(); });
}

void Outlet::require_group() const {
  if (feed_->options().group.empty()) {
    throw Error{ErrorCode::invalid_argument, "only a reader in a group has a position to store"};
  }
}

void Outlet::mark_processed() {
  require_group();
  const auto lock = feed_->lock();
  note_progress();
  check_failures();
  for (const auto& lane : feed_->lanes()) acknowledge(*lane, lane->delivered);
  feed_->poke();
  for (const auto& lane : std::exchange(feed_->lost(), {})) {
    if (lane->unacked) throw eviction(*lane, feed_->options().group);
  }
}

void Outlet::mark_processed(std::string_view topic, std::uint32_t partition, Offset position) {
  require_group();
  const auto lock = feed_->lock();
  note_progress();
  check_failures();
  const auto& lanes = feed_->subscription_of(topic).lanes();
  const auto found = lanes.find(partition);
  if (found == lanes.end() || position > found->second->delivered) {
    throw make_error(ErrorCode::evicted,
                     "this member of group {} does not hold offset {} of partition {} of topic {}",
                     quote(feed_->options().group), position - 1, partition, quote(topic));
  }
  Lane& lane = *found->second;
  acknowledge(lane, lane.moved_back ? position : std::max(lane.processed, position));
  feed_->poke();
}

}  // namespace runnel::consumer
