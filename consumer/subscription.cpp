#include "consumer/subscription.h"

#include <algorithm>

#include "stream/invariant.h"

namespace runnel::consumer {
namespace {

constexpr std::uint32_t notifications_per_topic = 4096;
constexpr std::uint32_t least_window = 16;

}  // namespace

Subscription::Subscription(std::uint32_t id, KnownTopic topic, From from,
                           const ReaderOptions& options, Entry::State first_state,
                           ChangedLanes& changed)
    : id_{id},
      topic_{std::make_shared<KnownTopic>(std::move(topic))},
      from_{from},
      options_{options},
      first_state_{first_state},
      changed_{changed} {}

void Subscription::all_changed() {
  for (const auto& [partition, lane] : lanes_) changed_.add(lane);
}

wire::RegisterConsumerT Subscription::registration() const {
  wire::RegisterConsumerT request;
  request.subscription = id_;
  request.start = std::make_unique<wire::LocateT>(
      locate_request(topic_->key, options_.partitions, started() ? From::start() : from_));
  request.group = options_.group;
  request.watch_writers = options_.until == Until::writers_closed && limits_.empty();
  return request;
}

void Subscription::start(const wire::LocatedT& located) {
  if (located.offsets.size() != topic_->partitions() ||
      located.end_offsets.size() != topic_->partitions()) {
    throw Error{ErrorCode::protocol, "the broker sent offsets that do not fit the topic"};
  }
  started_ = true;
  if (options_.until == Until::current_end) limits_ = located.end_offsets;
  if (!options_.group.empty()) return;
  awaiting_ = false;
  for (std::uint32_t partition = 0; partition < topic_->partitions(); ++partition) {
    if (is_chosen(partition)) {
      add_lane(partition, located.offsets[partition]);
    }
  }
}

Lane& Subscription::add_lane(std::uint32_t partition, Offset offset) {
  Lane& lane = *(lanes_[partition] = std::make_shared<Lane>());
  changed_.add(lanes_[partition]);
  lane.subscription = id_;
  lane.topic = topic_;
  lane.name = std::make_shared<PartitionName>(
      PartitionName{topic_->info.name, partition, topic_->info.partition_id(partition)});
  lane.restart_at(offset);
  lane.processed = lane.stored = offset;
  if (!limits_.empty()) lane.limit = limits_.at(partition);
  lane.paused = paused.contains(partition);
  return lane;
}

void Subscription::drop(Lane& lane) {
  lane.gone = true;
  lane.queue.clear();
  changed_.add(lanes_.at(lane.name->index));
  lanes_.erase(std::uint32_t{lane.name->index});
}

void Subscription::reconnected() {
  for (const auto& [partition, lane] : lanes_) lane->epoch = 0;
  all_changed();
}

Lanes Subscription::assign(const wire::AssignmentT& assignment) {
  awaiting_ = assignment.awaited > 0;
  group_positions_ = assignment.positions;
  std::map<std::uint32_t, std::uint64_t> granted;
  for (const wire::Grant& grant : assignment.grants)
    granted[grant.partition()] = grant.generation();
  Lanes lost;
  for (const auto& [partition, lane] : std::map{lanes_}) {
    if (granted[partition] == lane->generation) continue;
    if (!lane->releasing) lost.push_back(lane);
    drop(*lane);
  }
  for (const wire::Grant& grant : assignment.grants) {
    if (!lanes_.contains(grant.partition())) {
      add_lane(grant.partition(), grant.position()).generation = grant.generation();
    }
    Lane& lane = *lanes_[grant.partition()];
    lane.revoked = grant.revoked();
    lane.draining = lane.draining && lane.revoked;
  }
  all_changed();
  return lost;
}

Status Subscription::receive(const wire::NotificationsT& notifications, Instant now) {
  for (const wire::Notification& notification : notifications.items) {
    const auto found = lanes_.find(notification.extent().partition());
    if (found == lanes_.end() || found->second->epoch != notification.epoch()) continue;
    Lane& lane = *found->second;
    if (lane.credit == 0 || notification.first_offset() > lane.expected ||
        notification.end_offset() <= lane.expected)
      return broken_invariant("notifications are asked for, and neither skip nor repeat an offset");
    changed_.add(found->second);
    Entry& entry = *lane.queue.emplace_back(std::make_shared<Entry>());
    entry.notification = notification;
    entry.state = first_state_;
    entry.announced_at = now;
    entry.batch = {.partition = lane.name,
                   .first_offset = lane.expected,
                   .end_offset = notification.end_offset()};
    if (notification.content() != wire::Content::Batch) {
      entry.state = Entry::State::gap;
      entry.cause =
          notification.content() == wire::Content::Deleted ? Gap::Cause::deleted : Gap::Cause::lost;
    }
    if (notification.content() == wire::Content::Damaged) {
      entry.failure = make_error(ErrorCode::damaged,
                                 "cannot read offsets {} to {} of partition {} of topic {}: the "
                                 "broker's catalog is damaged",
                                 lane.expected, notification.end_offset() - 1, lane.name->index,
                                 quote(lane.name->topic));
    }
    lane.expected = notification.end_offset();
    --lane.credit;
  }
  return std::nullopt;
}

void Subscription::writers_closed(const wire::WritersClosedT& message) {
  if (!limits_.empty() || options_.until != Until::writers_closed) return;
  limits_ = message.end_offsets;
  writer_lost_ = message.writer_lost;
  for (const auto& [partition, lane] : lanes_) lane->limit = limits_.at(partition);
  all_changed();
}

void Subscription::forget_end() {
  limits_.clear();
  writer_lost_ = false;
  for (const auto& [partition, lane] : lanes_) lane->limit = Lane{}.limit;
  all_changed();
}

void Subscription::ask_for_more(Lane& lane, wire::FetchT& fetch, wire::AckT& ack) {
  const auto lanes = static_cast<std::uint32_t>(std::max<std::size_t>(lanes_.size(), 1));
  const std::uint32_t window =
      std::clamp(notifications_per_topic / lanes, least_window, wire::max_credit);
  fetch.subscription = id_;
  if (lane.epoch == 0) lane.credit = 0;
  const std::uint32_t used = lane.credit + static_cast<std::uint32_t>(lane.queue.size());
  const std::uint32_t room = window - std::min(window, used);
  if (lane.epoch == 0) {
    lane.epoch = ++last_epoch_;
    fetch.cursors.emplace_back(lane.expected, lane.name->index, lane.epoch, room);
  } else if (room >= window / 2 && lane.expected < lane.limit) {
    ack.credits.emplace_back(id_, lane.name->index, lane.epoch, room);
  } else {
    return;
  }
  lane.credit += room;
}

bool Subscription::is_chosen(std::uint32_t partition) const {
  return options_.partitions.empty() || std::ranges::count(options_.partitions, partition) > 0;
}

bool Subscription::group_ended() const {
  if (group_positions_.size() != limits_.size()) return false;
  for (std::uint32_t partition = 0; partition < limits_.size(); ++partition) {
    if (is_chosen(partition) && group_positions_[partition] < limits_[partition]) return false;
  }
  return true;
}

bool Subscription::ended() const {
  return !failure && !awaiting_ && !limits_.empty() &&
         std::ranges::all_of(lanes_, [](const auto& entry) {
           return entry.second->delivered >= entry.second->limit;
         });
}

}  // namespace runnel::consumer
