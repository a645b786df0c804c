#include "async/topic_tail.h"

#include "stream/base/logging.h"

namespace runnel::async {

TopicTail::TopicTail(TopicTails& all, const KnownTopic& topic)
    : all_{all},
      connection_{all.connection_},
      topic_{topic.key},
      name_{topic.info.name},
      subscription_{++all.last_subscription_},
      partitions_(topic.partitions()) {
  all_.by_subscription_[subscription_] = this;
}

TopicTail::~TopicTail() {
  all_.by_subscription_.erase(subscription_);
  if (state_ == State::unregistered) return;
  close_or_log("a subscription", [this] {
    connection_.call(wire::DeregisterConsumerT{.subscription = subscription_}, [](const auto&) {});
  });
}

WaitList* TopicTail::prepare_wait(const Places& places) {
  bool is_behind = false;
  for (const auto& [partition, offset] : places) {
    raise_end(partition, offset);
    is_behind = is_behind || offset < end(partition);
  }
  // A reader that is behind on one partition subscribes too, or it would not hear of commits to the
  // others.
  if (state_ == State::unregistered) subscribe();
  if (state_ == State::registered) watch(places);
  if (is_behind) return nullptr;
  return places.size() == 1 ? &partitions_[places.begin()->first].waiting : &waiting_for_several_;
}

Async<> TopicTail::wait(const Places& places, Waiter& waiter, Instant deadline) {
  WaitList* const list = prepare_wait(places);
  if (list == nullptr) co_return;
  const std::uint64_t failures = failures_;
  co_await list->wait(waiter, deadline);
  if (failure_ && failures_ != failures) throw naming_topic(*failure_, name_);
}

bool TopicTail::is_quiet_at(const Places& places) const {
  return std::ranges::all_of(places, [this](const auto& place) {
    return place.first < partitions_.size() && partitions_[place.first].watched &&
           partitions_[place.first].end == place.second;
  });
}

void TopicTail::subscribe() {
  state_ = State::registering;
  wire::RegisterConsumerT request;
  request.subscription = subscription_;
  request.start = std::make_unique<wire::LocateT>(locate_request(topic_, {}, From::end()));
  connection_.call<wire::LocatedT>(std::move(request),
                                   [weak = weak_from_this()](Result<wire::LocatedT> answer) {
                                     const auto self = weak.lock();
                                     if (!self) return;
                                     if (!answer) return self->lose_subscription(answer.error());
                                     self->state_ = State::registered;
                                     self->grow_to(answer.value().offsets.size());
                                     self->wake_all();
                                   });
}

void TopicTail::watch(const Places& places) {
  wire::FetchT request{.subscription = subscription_};
  for (const auto& [partition, offset] : places) {
    if (offset == end(partition) && !std::exchange(partitions_[partition].watched, true))
      request.cursors.emplace_back(offset, partition, 1, 1);
  }
  if (!request.cursors.empty()) connection_.tell(wire::wrap(std::move(request)));
}

void TopicTail::grow_to(std::size_t partitions) {
  if (partitions <= partitions_.size()) return;
  while (partitions_.size() < partitions) partitions_.emplace_back();
  wake_all();
}

void TopicTail::raise_end(std::uint32_t partition, Offset end) {
  Partition& known = partitions_.at(partition);
  if (end <= known.end) return;
  known.end = end;
  known.watched = false;
  known.waiting.notify_all();
  waiting_for_several_.notify_all();
}

void TopicTail::lose_subscription(const std::optional<Error>& failure) {
  state_ = State::unregistered;
  for (Partition& partition : partitions_) partition.watched = false;
  if (failure) {
    failure_ = failure;
    ++failures_;
  }
  wake_all();
}

void TopicTail::wake_all() {
  for (Partition& partition : partitions_) partition.waiting.notify_all();
  waiting_for_several_.notify_all();
}

std::shared_ptr<TopicTail> TopicTails::follow(const KnownTopic& topic) {
  // The constructor cannot do this, because it may run on another thread than the loop's.
  if (last_subscription_ == 0) connection_.observe(weak_from_this());
  std::shared_ptr<TopicTail> tail = tails_.find_or_make(topic.key, *this, topic);
  tail->grow_to(topic.partitions());
  for (const PartitionInfo& partition : topic.info.partitions)
    tail->raise_end(partition.index, partition.end_offset);
  return tail;
}

// A tail that is still registering is left alone. The connection sends its request again, or
// answers it with the failure.
void TopicTails::lose_all(const std::optional<Error>& failure) {
  for (const auto& [subscription, tail] : by_subscription_) {
    if (tail->state_ == TopicTail::State::registered) tail->lose_subscription(failure);
  }
}

TopicTail* TopicTails::find(std::uint32_t subscription) const {
  const auto found = by_subscription_.find(subscription);
  return found == by_subscription_.end() ? nullptr : found->second;
}

void TopicTails::on_push(wire::Message& message) {
  if (const auto* cancelled = message.AsCancelled()) {
    if (TopicTail* const tail = find(cancelled->subscription))
      tail->lose_subscription(from_wire(*cancelled->failure));
  }
  if (const auto altered = alteration_in(message)) {
    for (const auto& [subscription, tail] : by_subscription_) {
      if (tail->topic_ == altered->key) tail->grow_to(altered->partitions());
    }
  }
  const auto* const notifications = message.AsNotifications();
  TopicTail* const tail = notifications == nullptr ? nullptr : find(notifications->subscription);
  if (tail == nullptr) return;
  for (const wire::Notification& item : notifications->items)
    tail->raise_end(item.extent().partition(), item.end_offset());
}

}  // namespace runnel::async
