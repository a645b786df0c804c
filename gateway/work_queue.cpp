#include "gateway/work_queue.h"

#include "gateway/exchange.h"
#include "stream/logging.h"

namespace runnel::gateway {
namespace {

using Verdict = QueueState::Verdict;
constexpr auto wait_slice = 100ms;
constexpr std::size_t items_per_load = 256;

Instant now() { return std::chrono::steady_clock::now(); }

TopicInfo open_items(Admin& admin, const QueueTopics& topics) {
  TopicInfo topic =
      admin.create_topic(topics.items, {.partitions = 1, .durability = Durability::durable});
  // A producer may have made it first. Rules that someone has chosen stay.
  if (topic.retain_until_acked || topic.retain_bytes > 0 || topic.retain_age > 0ms) return topic;
  return admin.alter_topic(topics.items, {.segment_bytes = 64_MiB, .retain_until_acked = true});
}

}  // namespace

// As a named subscriber it is the only one, and need not wait for its own past self to time out.
WorkQueue::WorkQueue(Clients& clients, const QueueTopics& topics)
    : clients_{clients},
      topic_{open_items(clients.admin, topics)},
      reader_{clients.consumer.open_topic(
          topic_.name,
          {.subscriber = topic_.name, .ack_mode = AckMode::manual, .read_ahead_bytes = 1_MiB})},
      writer_{clients.producer.open_topic(topic_.name)},
      journal_{clients, topics, topic_.id} {
  for (const GroupPartition& partition : clients.admin.describe_group(topic_.name).partitions) {
    if (partition.topic == topic_.name) stored_floor_ = partition.position;
  }
  journal_.restore(state_, std::max(stored_floor_, topic_.partitions[0].first_offset));
  reader_.seek(topic_.name, From::offset(state_.floor()));
  look_at_topic();
  load(0);
}

WorkQueue::Lock WorkQueue::enter() {
  Lock lock{mutex_};
  check_open();
  if (closing_) throw Error{ErrorCode::closed, "the queue is closing"};
  return lock;
}

void WorkQueue::check_open() const {
  if (closed_) throw Error{ErrorCode::closed, "the queue was closed"};
}

// Others may write to the topic, clean it or delete it.
void WorkQueue::look_at_topic() {
  const std::optional<TopicInfo> topic = find_topic(clients_.admin, topic_.name);
  if (!topic || topic->id != topic_.id || topic->partitions[0].first_offset > state_.floor())
    throw Error{ErrorCode::topic_deleted, "the queue's items were deleted"};
  end_ = std::max(end_, topic->partitions[0].end_offset);
}

void WorkQueue::load(std::size_t wanted) {
  while (state_.next_to_load() < end_ && state_.appetite(wanted) > 0) {
    const std::lock_guard reading{reader_mutex_};
    const Records records =
        reader_.poll(wait_slice, std::min(state_.appetite(wanted), items_per_load));
    if (records.empty()) look_at_topic();
    for (const RecordView& record : records) {
      if (record.partition_id != partition_id_ || record.offset != state_.next_to_load())
        throw Error{ErrorCode::records_missed, "the queue's reader has lost its place"};
      state_.load(record.value);
    }
  }
}

std::vector<Offset> WorkQueue::add(const std::vector<std::string>& values) {
  enter();
  std::vector<std::future<RecordPosition>> places;
  places.reserve(values.size());
  for (const std::string& value : values) places.push_back(writer_.write_tracked({.value = value}));
  writer_.commit();
  std::vector<Offset> ids;
  ids.reserve(places.size());
  for (auto& place : places) ids.push_back(place.get().offset);
  const Lock lock{mutex_};
  if (!ids.empty()) end_ = std::max(end_, ids.back() + 1);
  ready_.notify_all();
  return ids;
}

std::vector<TakenItem> WorkQueue::take(std::size_t count, Duration lease, Instant deadline,
                                       const std::function<bool()>& give_up) {
  Lock lock = enter();
  look_at_topic();
  while (true) {
    state_.expire(now());
    load(count);
    std::vector<TakenItem> taken = state_.take(count, now() + lease);
    if (!taken.empty() || now() >= deadline) {
      persist(lock);
      return taken;
    }
    ready_.wait_until(lock, std::min<Instant>(deadline, now() + wait_slice));
    check_open();
    if (give_up()) return {};
  }
}

void WorkQueue::check_current(const std::vector<Lease>& leases) {
  state_.expire(now());
  for (const Lease& lease : leases) {
    if (!state_.is_current(lease))
      throw Refusal{409,
                    fmt::format("the lease on item {} has run out or was given back", lease.item)};
  }
}

void WorkQueue::settle(const std::vector<Lease>& leases, Verdict verdict) {
  Lock lock = enter();
  check_current(leases);
  for (const Lease& lease : leases) {
    if (state_.is_current(lease)) state_.settle(lease, verdict);  // One may be listed twice.
  }
  ready_.notify_all();
  persist(lock);
}

void WorkQueue::extend(const std::vector<Lease>& leases, Duration lease) {
  Lock lock = enter();
  check_current(leases);
  for (const Lease& one : leases) state_.extend(one, now() + lease);
  persist(lock);
}

bool WorkQueue::hand_over(const std::function<bool(const std::string&, std::uint64_t)>& send) {
  Lock lock = enter();
  look_at_topic();
  load(1);
  const std::vector<TakenItem> taken = state_.take(1, std::nullopt);
  if (taken.empty()) return false;
  const std::uint64_t left = state_.counts(end_).ready;
  ++handing_over_;
  lock.unlock();
  bool sent = false;
  try {
    sent = send(*taken[0].value, left);
  } catch (const std::exception& error) {
    log(LogLevel::error, "cannot send an item: {}", error.what());
  }
  lock.lock();
  state_.settle(taken[0].lease, sent ? Verdict::ack : Verdict::release);
  try {
    persist(lock);
  } catch (const Error& error) {
    log(LogLevel::error, "item {} of {} was handed out and may come again: {}", taken[0].lease.item,
        quote(topic_.name), error.what());
  }
  --handing_over_;
  stored_.notify_all();
  return true;
}

void WorkQueue::set_max_tries(std::uint32_t tries) {
  Lock lock = enter();
  state_.max_tries = tries;
  settings_changed_ = true;
  persist(lock);
}

QueueCounts WorkQueue::counts() {
  const Lock lock{mutex_};
  return state_.counts(end_);
}

// One caller commits for all whose changes came before it began.
void WorkQueue::persist(Lock& lock) {
  const std::uint64_t needed = commits_begun_ + 1;
  stored_.wait(lock, [&] { return commits_ended_ >= needed || commits_ended_ == commits_begun_; });
  if (failed_commit_ && failed_commit_->first <= needed) throw Error{failed_commit_->second};
  if (commits_ended_ >= needed) return;
  check_open();
  ++commits_begun_;
  const Offset floor = state_.floor();
  std::optional<QueueJournal::Commit> commit;
  if (std::exchange(settings_changed_, false) || state_.has_changes())
    commit = journal_.prepare(state_);
  lock.unlock();
  Status failure;
  try {
    // Acks in order need only the floor, which can be stored even on a full disk.
    commit ? journal_.store(*commit) : store_floor(floor);
  } catch (const Error& error) {
    failure = error;
  }
  lock.lock();
  ++commits_ended_;
  stored_.notify_all();
  if (!failure) return;
  failed_commit_.emplace(needed, *failure);
  closed_ = true;
  throw Error{*failure};
}

void WorkQueue::store_floor(Offset floor) {
  const std::lock_guard reading{reader_mutex_};
  if (floor <= stored_floor_) return;
  reader_.ack(RecordView{.topic = topic_.name, .offset = floor - 1});
  stored_floor_ = floor;
}

void WorkQueue::tidy() {
  Lock lock = enter();
  look_at_topic();
  state_.expire(now());
  const Offset floor = state_.floor();
  persist(lock);
  lock.unlock();
  store_floor(floor);
}

void WorkQueue::close() {
  Lock lock{mutex_};
  closing_ = true;
  // Their items would otherwise go out a second time.
  stored_.wait(lock, [this] { return handing_over_ == 0; });
  closed_ = true;
  ready_.notify_all();
  stored_.wait(lock, [this] { return commits_ended_ == commits_begun_; });
  const std::lock_guard reading{reader_mutex_};
  close_or_log("a queue", [this] { reader_.close(); });
}

}  // namespace runnel::gateway
