#include "consumer/outlet.h"

#include <algorithm>

#include "stream/rare_path.h"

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
    gap.message =
        fmt::format("offsets {} to {} of partition {} of topic {} {}", gap.first_offset,
                    gap.end_offset - 1, gap.partition, quote(gap.topic),
                    gap.cause == Gap::Cause::deleted
                        ? "were deleted before they were read"
                        : "were skipped: the topic is buffered, and a crash may have lost records");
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
  feed_->poke(std::exchange(lease_, {}).lane);
}

void Outlet::end_lease() {
  const auto lock = feed_->lock();
  return_lease();
}

void Outlet::come_back() {
  return_lease();
  feed_->attended();
  if (feed_->options().ack_mode == AckMode::automatic) {
    for (const auto& lane : touched_) {
      lane->processed = lane->delivered;
      if (!feed_->options().group.empty()) feed_->poke(lane);
    }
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
    if (!std::exchange(found->second->wanted, true)) feed_->poke(found->second);
    return nullptr;
  }
  while (!feed_->offers().empty()) {
    std::shared_ptr<Lane> lane = feed_->offers().pop_front();
    if (!lane->gone && has_ready_entry(*lane)) return lane;
  }
  return nullptr;
}

void Outlet::begin_lease(const std::shared_ptr<Lane>& lane) {
  lane->leased = true;
  lane->wanted = false;
  lease_ = {lane, lane->queue.front(), lane->queue.front()->batch};
  // So that the ack timer runs.
  if (!feed_->options().group.empty()) feed_->poke(lane);
}

// The lane's first entry is a gap, or could not be read.
std::optional<Gap> Outlet::pass_obstacle(Lane& lane) {
  const std::shared_ptr<Entry> entry = lane.queue.front();
  const bool is_batch = entry->notification.content() == wire::Content::Batch;
  const bool damaged = entry->failure && entry->failure->code() == ErrorCode::damaged;
  if (entry->ungranted ||
      (is_batch && damaged && std::exchange(lane.rechecked, lane.delivered) != lane.delivered)) {
    rare_path<"reader: it asks again for a batch that it cannot read">();
    // The broker raises its floor before it frees any bytes, so a new cursor shows whether it did.
    lane.restart_at(lane.delivered);
    return std::nullopt;
  }
  if (entry->failure && (!feed_->options().skip_damage || !damaged)) {
    // The next call reads it again: the cause may pass, or be repaired.
    entry->state = Entry::State::announced;
    if (!is_batch) lane.restart_at(lane.delivered);
    lane.rechecked.reset();
    throw Error{*std::exchange(entry->failure, std::nullopt)};
  }
  lane.delivered = entry->batch.end_offset;
  lane.queue.pop_front();
  return describe_gap(*entry);
}

void Outlet::check_failures() {
  if (feed_->lasting_failure()) throw Error{*feed_->lasting_failure()};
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
      feed_->poke(lane);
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
  const std::shared_ptr<Lane> lane = next_lane(focus);
  if (!lane || lane->queue.front()->state != Entry::State::ready) {
    if (lane) feed_->offers().push_front(lane);  // A gap or a failure opens the next call.
    return false;
  }
  begin_lease(lane);
  return true;
}

bool Outlet::all_ended() {
  if (feed_->options().until == Until::never) return false;
  const auto& all = feed_->subscriptions();
  const auto is_unended = [](const auto& entry) { return !entry.second.ended(); };
  // The search goes on from where the last one stopped, or each would pass all that have ended.
  auto unended = std::find_if(all.lower_bound(unended_), all.end(), is_unended);
  if (unended == all.end()) unended = std::ranges::find_if(all, is_unended);
  if (unended != all.end()) {
    unended_ = unended->first;
    return false;
  }
  // A member with no share stands by: ending would pass for "all is read", and it may yet inherit.
  return !feed_->lanes().empty() ||
         std::ranges::all_of(all, [](const auto& entry) { return entry.second.group_ended(); });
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
  for (const auto& lane : feed_->lanes()) {
    acknowledge(*lane, lane->delivered);
    if (lane->revoked || lane->processed != lane->stored) feed_->poke(lane);
  }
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
  feed_->poke(found->second);
}

}  // namespace runnel::consumer
