#include "queue/queues.h"

#include "stream/base/logging.h"
#include "stream/base/names.h"

namespace runnel::queue {
namespace {

// Each holds files open, and asks after its topic twice a second.
constexpr std::size_t max_open_queues = 1000;
constexpr auto creation_poll_interval = 250ms;
constexpr std::size_t max_queue_name_bytes = 240;

QueueTopics topics_of(std::string_view name) {
  check_name("queue", name);
  if (name.size() > max_queue_name_bytes)
    throw Error{ErrorCode::invalid_name, "a queue's name has at most 240 bytes"};
  return QueueTopics{name};
}

Error no_such_queue(const QueueTopics& topics) {
  return {ErrorCode::unknown_topic,
          "there is no queue " + quote(topics.items.substr(queue_prefix.size()))};
}

}  // namespace

Async<> Queues::Place::close() {
  const std::shared_ptr<WorkQueue> closing = std::exchange(queue, nullptr);
  if (closing) co_await closing->close();
}

// The work runs again if the queue turns out to be closed or deleted under it.
template <class Work>
std::invoke_result_t<Work, WorkQueue&> Queues::use(async::Admin& caller, std::string_view name,
                                                   IfMissing if_missing, Work work) {
  const QueueTopics topics = topics_of(name);
  for (int retries_left = 2;; --retries_left) {
    const std::shared_ptr<WorkQueue> queue = co_await open(caller, topics, if_missing);
    try {
      co_return co_await work(*queue);
    } catch (const Error& error) {
      const bool passes =
          error.code() == ErrorCode::closed || error.code() == ErrorCode::topic_deleted;
      const bool may_have_worked =
          error.outcome() == Outcome::unknown && error.code() == ErrorCode::closed;
      if (retries_left == 0 || !passes || may_have_worked) throw;
    }
  }
}

Async<AddedItems> Queues::add(async::Admin& caller, std::string_view name,
                              std::span<const NewItem> items) {
  limits::check(items);
  return use(caller, name, IfMissing::create,
             [items](WorkQueue& queue) { return queue.add(items); });
}

Async<> Queues::await_creation(const QueueTopics& topics, Instant deadline, async::Waiter& waiter) {
  const std::shared_ptr<Place> place = places_.find_or_make(topics.items);
  if (place->queue) co_return;
  for (bool is_first_look = true; !place->queue; is_first_look = false) {
    // Any producer can make its topic, and nothing tells of that.
    if (is_first_look || std::chrono::steady_clock::now() >= place->next_look) {
      place->next_look = std::chrono::steady_clock::now() + creation_poll_interval;
      const std::optional<KnownTopic> items = co_await clients_.admin.find_topic(topics.items);
      if (items) break;
    }
    if (std::chrono::steady_clock::now() >= deadline || waiter.cancelled())
      throw no_such_queue(topics);
    co_await place->expectant.wait(waiter, std::min(deadline, place->next_look));
  }
}

Async<std::vector<TakenItem>> Queues::take(std::string_view name, Taking options,
                                           async::Waiter& waiter) {
  limits::require(options.count >= 1 && options.count <= limits::items_per_take,
                  "one call takes from 1 to 1,000 items");
  limits::check_lease(options.lease);
  const QueueTopics topics = topics_of(name);
  co_await await_creation(topics, options.deadline, waiter);
  const auto take_some = [&](WorkQueue& queue) { return queue.take(options, waiter); };
  co_return co_await use(clients_.admin, name, IfMissing::refuse, take_some);
}

Async<bool> Queues::hand_over(std::string_view name, const Recipient& recipient) {
  const auto give = [&](WorkQueue& queue) { return queue.hand_over(recipient); };
  try {
    co_return co_await use(clients_.admin, name, IfMissing::refuse, give);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unknown_topic) throw;
  }
  co_return false;
}

Async<QueueInfo> Queues::with_dead_letters(std::string_view name, QueueInfo info) {
  const QueueTopics topics{name};
  const std::optional<KnownTopic> letters = co_await clients_.admin.find_topic(topics.dead);
  info.name = name;
  info.dead = letters ? letters->info.records() : 0;
  co_return info;
}

Async<QueueInfo> Queues::create(async::Admin& caller, std::string_view name,
                                QueueSettings settings) {
  limits::check(settings);
  const auto alter = [&](WorkQueue& queue) { return queue.describe(settings); };
  QueueInfo info = co_await use(caller, name, IfMissing::create_as_asked, alter);
  co_return co_await with_dead_letters(name, std::move(info));
}

Async<QueueInfo> Queues::describe(std::string_view name) {
  const QueueTopics topics = topics_of(name);
  // Opening it would change the settings of a topic that nobody has used as a queue yet.
  const std::optional<KnownTopic> state = co_await clients_.admin.find_topic(topics.state);
  QueueInfo info;
  if (state) {
    const auto count = [](WorkQueue& queue) { return queue.describe({}); };
    info = co_await use(clients_.admin, name, IfMissing::refuse, count);
  } else {
    const KnownTopic items = co_await require_exists(topics);
    info.ready = items.info.records();
    info.floor = items.info.partitions[0].first_offset;
  }
  co_return co_await with_dead_letters(name, std::move(info));
}

Async<KnownTopic> Queues::topic_of(std::string_view name) {
  const auto topic = [](WorkQueue& queue) -> Async<KnownTopic> { co_return queue.topic(); };
  return use(clients_.admin, name, IfMissing::refuse, topic);
}

Async<> Queues::settle(std::string_view name, std::span<const Lease> leases,
                       const QueueState::Settlement& settlement) {
  limits::check_delay(settlement.delay.value_or(0ms));
  limits::require(settlement.reason.size() <= limits::reason_bytes, "a reason has at most 1 KiB");
  return use(clients_.admin, name, IfMissing::refuse,
             [leases, &settlement](WorkQueue& queue) { return queue.settle(leases, settlement); });
}

Async<> Queues::extend(std::string_view name, std::span<const Lease> leases,
                       std::chrono::milliseconds lease) {
  limits::check_lease(lease);
  return use(clients_.admin, name, IfMissing::refuse,
             [leases, lease](WorkQueue& queue) { return queue.extend(leases, lease); });
}

Async<std::uint64_t> Queues::redrive(std::string_view name, std::uint64_t most,
                                     const async::Waiter& caller) {
  return use(clients_.admin, name, IfMissing::refuse,
             [most, &caller](WorkQueue& queue) { return queue.redrive(most, caller); });
}

Async<std::shared_ptr<WorkQueue>> Queues::open(async::Admin& caller, const QueueTopics& topics,
                                               IfMissing if_missing) {
  const std::shared_ptr<Place> place = places_.find_or_make(topics.items);
  const auto is_open = [&] { return place->queue && place->queue->is_open(); };
  if (is_open()) co_return place->queue;
  const async::Mutex::Lock lock = co_await place->mutex.lock();
  if (is_open()) co_return place->queue;
  co_await place->close();
  if (if_missing == IfMissing::refuse) co_await require_exists(topics);
  if (places_.size() > max_open_queues)
    throw Error{ErrorCode::limit_exceeded, "1000 queues are in use, which is the limit"};
  const Creation creation =
      if_missing == IfMissing::create_as_asked ? Creation::asked_for : Creation::on_first_use;
  const std::optional<KnownTopic> existing = co_await clients_.admin.find_topic(topics.items);
  const TopicSettings defaults;
  if (!existing) co_await caller.create_topic(topics.items, defaults, creation);
  place->queue = co_await WorkQueue::open(clients_, topics);
  tasks_.spawn(watch(place, place->queue));
  place->expectant.notify_all();
  co_return place->queue;
}

Async<> Queues::watch(std::shared_ptr<Place> place, std::shared_ptr<WorkQueue> queue) {
  co_await queue->watch();
  const async::Mutex::Lock lock = co_await place->mutex.lock();
  if (place->queue == queue) co_await place->close();
}

Async<KnownTopic> Queues::require_exists(const QueueTopics& topics) {
  const std::optional<KnownTopic> items = co_await clients_.admin.find_topic(topics.items);
  if (!items) throw no_such_queue(topics);
  co_return *items;
}

Async<> Queues::for_each_name(async::Admin& caller, std::string_view name,
                              std::function<Async<bool>(std::string_view)> visit) {
  const auto visit_topic = [&](const TopicInfo& topic) -> Async<bool> {
    if (!topic.name.starts_with(queue_prefix)) co_return false;
    co_return co_await visit(std::string_view{topic.name}.substr(queue_prefix.size()));
  };
  const QueueTopics after{name};
  co_await caller.for_each_topic(after.items, visit_topic);
}

Async<> Queues::remove(async::Admin& caller, std::string_view name) {
  const QueueTopics topics = topics_of(name);
  const std::shared_ptr<Place> place = places_.find_or_make(topics.items);
  const async::Mutex::Lock lock = co_await place->mutex.lock();
  co_await require_exists(topics);
  co_await place->close();
  co_await caller.delete_topic(topics.items);
  const std::optional<KnownTopic> state = co_await clients_.admin.find_topic(topics.state);
  if (state) co_await clients_.admin.delete_topic(topics.state);
  const std::optional<GroupInfo> group = co_await clients_.admin.find_group(topics.items);
  if (group) co_await clients_.admin.delete_group(topics.items);
}

Async<> Queues::open_existing() {
  const auto open_if_unfinished = [&](const GroupInfo& group) -> Async<bool> {
    if (closing_ || !group.name.starts_with(queue_prefix)) co_return false;
    const QueueTopics topics{group.name.substr(queue_prefix.size())};
    try {
      if (group.lag() > 0) co_await open(clients_.admin, topics, IfMissing::refuse);
    } catch (const Error& error) {
      log(LogLevel::warning, "cannot open {}: {}", quote(group.name), error.what());
    }
    co_return places_.size() < max_open_queues / 2;
  };
  const std::string first{queue_prefix};
  co_await clients_.admin.for_each_group(first, open_if_unfinished);
}

Async<> Queues::close() {
  closing_ = true;
  for (const std::shared_ptr<Place>& place : places_.all()) {
    const async::Mutex::Lock lock = co_await place->mutex.lock();
    co_await place->close();
  }
  co_await tasks_.join();
}

}  // namespace runnel::queue
