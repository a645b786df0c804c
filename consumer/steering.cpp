// The part of Outlet with which the application steers: seeking, pausing and atomic progress.
#include "consumer/outlet.h"

namespace runnel::consumer {

Lanes Outlet::lanes_of(std::string_view topic, std::optional<std::uint32_t> partition) {
  const Subscription& subscription = feed_->subscription_of(topic);
  if (partition) check_partition(topic, *partition, subscription.topic().partitions());
  Lanes lanes;
  for (const auto& [index, lane] : subscription.lanes()) {
    if (partition.value_or(index) == index && !lane->releasing) lanes.push_back(lane);
  }
  return lanes;
}

wire::LocateT Outlet::plan_seek(std::string_view topic, std::optional<std::uint32_t> partition,
                                From from) {
  const auto lock = feed_->lock();
  std::vector<std::uint32_t> partitions;
  for (const auto& lane : lanes_of(topic, partition)) partitions.push_back(lane->name->index);
  if (partitions.empty()) {
    throw make_error(ErrorCode::out_of_range, "this reader does not hold {} of topic {}",
                     partition ? fmt::format("partition {}", *partition) : "any partition",
                     quote(topic));
  }
  return locate_request(feed_->subscription_of(topic).topic().key, std::move(partitions), from);
}

void Outlet::seek(std::string_view topic, const wire::LocateT& plan,
                  const wire::LocatedT& located) {
  const auto lock = feed_->lock();
  return_lease();
  for (const std::uint32_t partition : plan.partitions) {
    for (const auto& lane : lanes_of(topic, partition)) {
      lane->restart_at(located.offsets.at(partition));
      lane->moved_back = lane->delivered < lane->processed;
      touched_.push_back(lane);
      feed_->poke(lane);
    }
  }
}

void Outlet::set_paused(std::string_view topic, std::optional<std::uint32_t> partition,
                        bool paused) {
  const auto lock = feed_->lock();
  return_lease();
  for (const auto& lane : lanes_of(topic, partition)) {
    // What was read ahead for it would otherwise sit in memory.
    if (paused && !lane->paused) lane->restart_at(lane->delivered);
    lane->paused = paused;
    feed_->poke(lane);
  }
  Subscription& subscription = feed_->subscription_of(topic);
  for (std::uint32_t index = 0; index < subscription.topic().partitions(); ++index) {
    if (partition.value_or(index) != index) continue;
    if (paused) {
      subscription.paused.insert(index);
    } else {
      subscription.paused.erase(index);
    }
  }
  feed_->signal();
}

std::vector<PartitionName> Outlet::assignment() {
  const auto lock = feed_->lock();
  std::vector<PartitionName> names;
  for (const auto& lane : feed_->lanes()) names.push_back(*lane->name);
  return names;
}

void Outlet::rewind() {
  require_group();
  const auto lock = feed_->lock();
  return_lease();
  touched_.clear();
  feed_->lost().clear();
  for (const auto& lane : feed_->lanes()) {
    if (lane->delivered != lane->stored) lane->restart_at(lane->stored);
    lane->processed = lane->stored;
    lane->unacked = false;
    feed_->poke(lane);
  }
}

GroupProgress Outlet::progress() {
  require_group();
  if (feed_->options().ack_mode != AckMode::manual) {
    throw Error{ErrorCode::invalid_argument,
                "an atomic commit needs a reader with AckMode::manual"};
  }
  const auto lock = feed_->lock();
  note_progress();
  check_failures();
  std::vector<LaneMove> moves;
  // Lanes that were lost are in it too, so that the broker refuses what was made from their
  // records.
  for (const auto& lane : feed_->lost()) moves.push_back({lane, lane->delivered});
  for (const auto& lane : feed_->lanes()) {
    // With nothing read, one lane still has to show that this member is not evicted.
    if (lane->releasing || (lane->delivered == lane->stored && !lane->unacked && !moves.empty()))
      continue;
    lane->unacked = true;  // It is not handed over while the commit is under way.
    feed_->poke(lane);
    moves.push_back({lane, lane->delivered});
  }
  GroupProgress progress{.group = feed_->options().group};
  for (const auto& [lane, to, release] : moves) {
    progress.steps.push_back(
        {lane->topic->key, lane->name->index, lane->generation, lane->stored, to});
  }
  progress.settle = [weak = weak_from_this(), moves = std::move(moves)](bool committed) {
    const auto self = weak.lock();
    if (!self) return;
    if (!committed) return self->rewind();
    const auto guard = self->feed_->lock();
    for (const LaneMove& move : moves) {
      move.lane->processed = move.to;
      move.confirm();
      self->feed_->poke(move.lane);
    }
  };
  return progress;
}

}  // namespace runnel::consumer
