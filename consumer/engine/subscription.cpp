#include "consumer/engine/subscription.h"

#include <algorithm>

#include "consumer/engine/notified_batch.h"
#include "stream/base/invariant.h"
#include "stream/base/rare_path.h"
#include "stream/io/segment_reader.h"

namespace runnel::consumer {
namespace {

constexpr std::uint32_t notifications_per_topic = 4096;
constexpr std::uint32_t least_window = 16;

}  // namespace

Subscription::Subscription(std::uint32_t id, KnownTopic topic, From from,
                           const ReaderOptions& options, PendingBatch::Stage first_state,
                           ChangedPartitions& changed)
    : id_{id},
      topic_{std::make_shared<KnownTopic>(std::move(topic))},
      from_{from},
      options_{options},
      first_state_{first_state},
      changed_{changed} {}

void Subscription::all_changed() {
  for (const auto& [partition, state] : states_) changed_.add(state);
}

wire::RegisterConsumerT Subscription::registration() const {
  wire::RegisterConsumerT request;
  request.subscription = id_;
  request.start = std::make_unique<wire::LocateT>(
      locate_request(topic_->key, options_.partitions, started() ? From::start() : from_));
  request.group = options_.group;
  request.watch_writers = options_.until == Until::writers_closed && limits_.empty();
  if (options_.to && !started())
    request.end = std::make_unique<wire::LocateT>(locate_request(topic_->key, {}, *options_.to));
  request.opens_files = first_state_ == PendingBatch::Stage::ready;
  request.by_pattern = !named;
  return request;
}

void Subscription::start(const wire::LocatedT& located) {
  if (located.offsets.size() < topic_->partitions() ||
      located.end_offsets.size() != located.offsets.size()) {
    throw Error{ErrorCode::protocol, "the broker sent offsets that do not fit the topic"};
  }
  grow_to(located.offsets.size());
  started_ = true;
  goals_ = located.end_offsets;
  if (options_.until == Until::current_end) limits_ = located.end_offsets;
  if (!options_.group.empty()) return;
  awaiting_ = false;
  for (std::uint32_t partition = 0; partition < topic_->partitions(); ++partition) {
    if (is_chosen(partition)) {
      add_partition(partition, located.offsets[partition]);
    }
  }
}

void Subscription::grow_to(std::size_t partitions) {
  const std::uint32_t before = topic_->partitions();
  if (partitions <= before) return;
  const auto grown = std::make_shared<KnownTopic>(*topic_);
  topic_ = grown;
  goals_.resize(partitions);
  if (!limits_.empty()) limits_.resize(partitions);
  for (std::uint32_t partition = before; partition < partitions; ++partition) {
    grown->info.partitions.push_back({partition});
    if (is_all_paused) paused.insert(partition);
    if (started_ && options_.group.empty() && is_chosen(partition)) {
      rare_path<"reader: it takes on a new partition">();
      add_partition(partition, 0);
    }
  }
}

PartitionState& Subscription::add_partition(std::uint32_t partition, Offset offset) {
  PartitionState& state = *(states_[partition] = std::make_shared<PartitionState>());
  changed_.add(states_[partition]);
  state.subscription = id_;
  state.topic = topic_;
  state.name = std::make_shared<PartitionName>(PartitionName{
      topic_->info.name, partition, topic_->info.partition_id(partition), topic_->partitions()});
  state.restart_at(offset);
  state.progress.processed = state.progress.stored = offset;
  if (!limits_.empty()) state.progress.limit = limits_.at(partition);
  state.window.known_end = state.progress.goal = goals_.at(partition);
  state.window.paused = paused.contains(partition);
  return state;
}

void Subscription::drop(PartitionState& state) {
  state.ownership = Ownership::gone;
  state.window.queue.clear();
  changed_.add(states_.at(state.name->index));
  states_.erase(std::uint32_t{state.name->index});
}

void Subscription::reconnected() {
  for (const auto& [partition, state] : states_) state->window.epoch = 0;
  all_changed();
}

PartitionStates Subscription::assign(const wire::AssignmentT& assignment) {
  awaiting_ = assignment.awaited > 0;
  group_positions_ = assignment.positions;
  std::map<std::uint32_t, std::uint64_t> granted;
  for (const wire::Grant& grant : assignment.grants)
    granted[grant.partition()] = grant.generation();
  PartitionStates lost;
  for (const auto& [partition, state] : std::map{states_}) {
    if (granted[partition] == state->generation) continue;
    if (!state->is(Ownership::releasing)) lost.push_back(state);
    drop(*state);
  }
  for (const wire::Grant& grant : assignment.grants) {
    if (!states_.contains(grant.partition())) {
      add_partition(grant.partition(), grant.position()).generation = grant.generation();
    }
    PartitionState& state = *states_[grant.partition()];
    if (grant.revoked() && state.is(Ownership::held)) state.ownership = Ownership::revoked;
    if (!grant.revoked() && !state.is(Ownership::releasing)) state.ownership = Ownership::held;
  }
  all_changed();
  return lost;
}

Result<> Subscription::receive(const wire::NotificationsT& notifications, Instant now) {
  for (const wire::Notification& notification : notifications.items) {
    const auto found = states_.find(notification.extent().partition());
    if (found == states_.end() || found->second->window.epoch != notification.epoch()) continue;
    PartitionState& state = *found->second;
    if (state.window.credit > 0 &&
        notification.end_offset() <= std::min(state.window.expected, state.window.from_tail)) {
      --state.window.credit;
      changed_.for_fetcher.push_back(found->second);
      continue;
    }
    if (state.window.credit == 0 || notification.first_offset() > state.window.expected ||
        notification.end_offset() <= state.window.expected)
      return tl::unexpected{
          broken_invariant("notifications are asked for, and neither skip nor repeat an offset")};
    changed_.add(found->second);
    PendingBatch& pending = *state.window.queue.emplace_back(std::make_shared<PendingBatch>());
    pending.notification = notification;
    pending.stage = first_state_;
    pending.announced_at = now;
    pending.batch = {.partition = state.name,
                     .first_offset = state.window.expected,
                     .end_offset = notification.end_offset()};
    allow_for_compaction(state, notification);
    if (notification.content() != wire::Content::Batch) pending.stage = PendingBatch::Stage::gap;
    if (can_be_passed(notification, EventWindow::of(options_))) {
      pending.stage = PendingBatch::Stage::ready;
      pending.batch.first_offset = pending.batch.end_offset;
    }
    if (notification.content() == wire::Content::Damaged)
      pending.failure = catalog_damage(pending.batch);
    state.window.expected = notification.end_offset();
    --state.window.credit;
  }
  return {};
}

// If compaction has removed a record before the reader's end, its key has a later record, perhaps
// past that end. So the end moves on as far as the compaction looked, or the reader would miss the
// key.
void Subscription::allow_for_compaction(PartitionState& state,
                                        const wire::Notification& notification) {
  if (options_.to) return;
  const std::uint32_t partition = state.name->index;
  const auto raise = [&](Offset& end) {
    if (state.window.expected >= end || end >= notification.compacted_up_to()) return end;
    rare_path<"reader: compaction moves its end">();
    return end = notification.compacted_up_to();
  };
  state.progress.goal = raise(goals_[partition]);
  if (!limits_.empty()) state.progress.limit = raise(limits_[partition]);
}

bool Subscription::take_from(TailReader& tail) {
  bool taken = false;
  for (const TailReader::Entry* entry = nullptr; (entry = tail.peek()) != nullptr; tail.pass()) {
    const format::BatchHeader& header = entry->header;
    const auto found = states_.find(header.partition);
    if (found == states_.end()) continue;
    FetchWindow& window = found->second->window;
    if (window.paused || window.queue.size() >= least_window ||
        entry->first_offset < std::max(window.expected, window.known_end) ||
        window.expected >= found->second->progress.limit)
      continue;
    // The batches before this one are on their way from the broker, and must be queued first.
    if (entry->first_offset > window.expected) break;
    const auto pending = std::make_shared<PendingBatch>();
    const Offset end = entry->first_offset + header.record_count;
    pending->notification = {to_wire(runnel::extent_of(header)),
                             raw(header.segment),
                             entry->first_offset,
                             end,
                             0,
                             window.epoch,
                             wire::Content::Batch,
                             false,
                             to_wire(format::Summary{}),
                             0};
    pending->stage = PendingBatch::Stage::ready;
    pending->batch = {.partition = found->second->name,
                      .memory = entry->batch,
                      .first_offset = entry->first_offset,
                      .end_offset = end};
    if (!open_batch(pending->batch, pending->notification, *entry->batch, {},
                    EventWindow::of(options_)))
      continue;
    rare_path<"mandate: a reader takes a batch from the tail">();
    window.queue.push_back(pending);
    window.expected = window.from_tail = end;
    changed_.add(found->second);
    taken = true;
  }
  return taken;
}

void Subscription::writers_closed(const wire::WritersClosedT& message) {
  if (!limits_.empty() || options_.until != Until::writers_closed) return;
  limits_ = message.end_offsets;
  limits_.resize(topic_->partitions());
  writer_lost_ = message.writer_lost;
  for (const auto& [partition, state] : states_) state->progress.limit = limits_.at(partition);
  all_changed();
}

void Subscription::forget_end() {
  limits_.clear();
  writer_lost_ = false;
  for (const auto& [partition, state] : states_) state->progress.limit = ReadProgress{}.limit;
  all_changed();
}

void Subscription::ask_for_more(PartitionState& state, wire::FetchT& fetch, wire::AckT& ack) {
  const auto states = static_cast<std::uint32_t>(std::max<std::size_t>(states_.size(), 1));
  const std::uint32_t window =
      std::clamp(notifications_per_topic / states, least_window, wire::max_credit);
  fetch.subscription = id_;
  if (state.window.epoch == 0) state.window.credit = 0;
  const std::uint32_t used =
      state.window.credit + static_cast<std::uint32_t>(state.window.queue.size());
  const std::uint32_t room = window - std::min(window, used);
  if (state.window.epoch == 0) {
    state.window.epoch = ++last_epoch_;
    fetch.cursors.emplace_back(state.window.expected, state.name->index, state.window.epoch, room);
  } else if (room >= window / 2 && state.window.expected < state.progress.limit) {
    ack.credits.emplace_back(id_, state.name->index, state.window.epoch, room);
  } else {
    return;
  }
  state.window.credit += room;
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

bool Subscription::has_caught_up() const {
  return !failure && !awaiting_ && std::ranges::all_of(states_, [](const auto& entry) {
    return entry.second->progress.delivered >= entry.second->progress.goal;
  });
}

bool Subscription::ended() const {
  return !failure && !awaiting_ && !limits_.empty() &&
         std::ranges::all_of(states_, [](const auto& pending) {
           return pending.second->progress.delivered >= pending.second->progress.limit;
         });
}

}  // namespace runnel::consumer
