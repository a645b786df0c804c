#include "gateway/work_queue.h"

#include "gateway/exchange.h"
#include "stream/credentials.h"
#include "stream/logging.h"

namespace runnel::gateway {
namespace {

using Verdict = QueueState::Verdict;
constexpr auto wait_slice = 100ms;
// For one answer, and for one commit of dead letters. The last item may go past it.
constexpr std::size_t max_bytes_at_once = 8_MiB;
constexpr std::size_t max_letters_at_once = 10'000;

Instant now() { return std::chrono::steady_clock::now(); }
Moment moment() { return {now(), std::chrono::system_clock::now()}; }

/// Lets go of a lock for as long as it lives.
class Unlocked {
 public:
  explicit Unlocked(std::unique_lock<std::mutex>& lock) : lock_{lock} { lock_.unlock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { lock_.lock(); }

 private:
  std::unique_lock<std::mutex>& lock_;
};

}  // namespace

WorkQueue::WorkQueue(Clients& clients, const QueueTopics& topics)
    : items_{clients, topics.items}, journal_{clients, topics}, codec_{items_.topic().id} {
  state_.raise_floor(std::max(items_.stored_floor(), items_.topic().partitions[0].first_offset));
  journal_.replay([this](const RecordView& record) {
    codec_.replay(record.value, state_, moment(), record.timestamp);
  });
  look_at_topic();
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

void WorkQueue::look_at_topic() try {
  end_ = std::max(end_, items_.end(state_.floor()));
} catch (const Error& error) {
  // So that those who wait for an item move on to the queue's next life.
  if (error.code() == ErrorCode::topic_deleted) closed_ = true;
  throw;
}

std::vector<Offset> WorkQueue::add(std::span<const Record> items) {
  enter();
  std::vector<Offset> ids = items_.add(items);
  const Lock lock{mutex_};
  if (!ids.empty()) end_ = std::max(end_, ids.back() + 1);
  ready_.notify_all();
  return ids;
}

std::vector<TakenItem> WorkQueue::take_ready(std::size_t count, std::optional<Instant> expires) {
  std::vector<TakenItem> taken;
  for (std::size_t bytes = 0; taken.size() < count && bytes < max_bytes_at_once;
       bytes += taken.back().content.size()) {
    const std::optional<Delivery> delivery = state_.take(end_, random_id(), expires);
    if (!delivery) break;
    try {
      taken.push_back({*delivery, items_.read(delivery->lease.item)});
    } catch (const Error&) {
      // No other caller's commit may store tries that nobody had.
      closed_ = true;
      throw;
    }
  }
  return taken;
}

std::vector<TakenItem> WorkQueue::take(std::size_t count, Duration lease, Instant deadline,
                                       const std::function<bool()>& give_up) {
  Lock lock = enter();
  look_at_topic();
  while (true) {
    state_.expire(now());
    std::vector<TakenItem> taken = take_ready(count, now() + lease);
    if (!taken.empty() || now() >= deadline) {
      if (taken.empty()) refuse_if_at_limit();
      persist(lock);
      return taken;
    }
    ready_.wait_until(lock, std::min<Instant>(deadline, now() + wait_slice));
    check_open();
    if (give_up()) return {};
  }
}

void WorkQueue::refuse_if_at_limit() const {
  if (state_.counts(end_).ready > 0) {
    throw Refusal{429, fmt::format("{} items are handed out and not done, which is the limit",
                                   QueueState::max_open_items)};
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

bool WorkQueue::hand_over(const std::function<bool(std::string_view, std::uint64_t)>& send) {
  Lock lock = enter();
  look_at_topic();
  const std::vector<TakenItem> taken = take_ready(1, std::nullopt);
  if (taken.empty()) {
    refuse_if_at_limit();
    return false;
  }
  const Lease hold = taken[0].delivery.lease;
  const std::uint64_t left = state_.counts(end_).ready;
  ++handing_over_;
  lock.unlock();
  bool sent = false;
  try {
    sent = send(taken[0].content.fields().value, left);
  } catch (const std::exception& error) {
    log(LogLevel::error, "cannot send an item: {}", error.what());
  }
  lock.lock();
  state_.settle(hold, sent ? Verdict::ack : Verdict::release);
  try {
    persist(lock);
  } catch (const Error& error) {
    log(LogLevel::error, "item {} of {} was handed out and may come again: {}", hold.item,
        quote(items_.topic().name), error.what());
  }
  --handing_over_;
  stored_.notify_all();
  return true;
}

void WorkQueue::set_max_tries(std::uint32_t tries) {
  Lock lock = enter();
  state_.set_max_tries(tries);
  persist(lock);
}

QueueCounts WorkQueue::counts() {
  const Lock lock{mutex_};
  return state_.counts(end_);
}

bool WorkQueue::is_at_rest() {
  const Lock lock{mutex_};
  return state_.counts(end_).leased == 0 && !journal_behind_;
}

// One caller commits for all whose changes came before it began.
void WorkQueue::persist(Lock& lock) {
  const std::uint64_t needed = commits_begun_ + 1;
  stored_.wait(lock, [&] { return commits_ended_ >= needed || commits_ended_ == commits_begun_; });
  if (failed_commit_ && failed_commit_->first <= needed) throw Error{failed_commit_->second};
  if (commits_ended_ >= needed) return;
  check_open();
  ++commits_begun_;
  Status failure;
  try {
    store_changes(lock);
  } catch (const Error& error) {
    failure = error;
  }
  ++commits_ended_;
  stored_.notify_all();
  if (!failure) return;
  // Dead letters can take several commits, of which the first has the callers' other changes.
  failed_commit_.emplace(needed, with_outcome(*failure, Outcome::unknown));
  closed_ = true;
  throw Error{failed_commit_->second};
}

void WorkQueue::store_changes(Lock& lock) {
  if (journal_behind_ ? journal_.may_have_room() : state_.has_changes()) {
    while (commit_record(lock)) {
      if (state_.dead(1).empty()) return;
    }
  }
  // Acks in order need only the floor.
  const Offset floor = state_.floor();
  const Unlocked meanwhile{lock};
  items_.store_floor(floor);
}

// Returns false if the disk is full.
bool WorkQueue::commit_record(Lock& lock) {
  std::vector<Offset> buried;
  if (const std::vector<Delivery> dead = state_.dead(max_letters_at_once); !dead.empty()) {
    const Unlocked meanwhile{lock};
    for (std::size_t bytes = 0; buried.size() < dead.size() && bytes < max_bytes_at_once;) {
      const Delivery& last = dead[buried.size()];
      const StoredItem item = items_.read(buried.emplace_back(last.lease.item));
      journal_.add_dead_letter(last, item);
      bytes += item.size();
    }
  }
  const std::string record = codec_.make_record(state_, buried, moment());
  try {
    const Unlocked meanwhile{lock};
    journal_.commit(record);
  } catch (const Error& error) {
    if (!is_refusal_of_full_disk(error)) throw;
    codec_.record_lost();
    if (!std::exchange(journal_behind_, true)) {
      log(LogLevel::warning, "{} keeps its leases and acks in memory until the disk has room: {}",
          quote(items_.topic().name), error.what());
    }
    return false;
  }
  journal_behind_ = false;
  state_.bury(buried);
  return true;
}

void WorkQueue::tidy() {
  Lock lock = enter();
  look_at_topic();
  state_.expire(now());
  const Offset floor = state_.floor();
  persist(lock);
  lock.unlock();
  items_.store_floor(floor);
}

void WorkQueue::close() {
  Lock lock{mutex_};
  closing_ = true;
  // Their items would otherwise go out a second time.
  stored_.wait(lock, [this] { return handing_over_ == 0; });
  closed_ = true;
  ready_.notify_all();
  stored_.wait(lock, [this] { return commits_ended_ == commits_begun_; });
  items_.close();
}

}  // namespace runnel::gateway
