#include "queue/work_queue.h"

#include "stream/base/logging.h"
#include "stream/base/random.h"

namespace runnel::queue {
namespace {

Instant now() { return std::chrono::steady_clock::now(); }
using Verdict = QueueState::Verdict;

constexpr auto chore_interval = 500ms;
constexpr auto idle_time = 60s;
// For one take, and for one commit of dead letters. The last item may go past it.
constexpr std::size_t max_bytes_at_once = 8_MiB;
constexpr std::size_t max_letters_at_once = 10'000;

}  // namespace

WorkQueue::WorkQueue(async::Clients& clients, const QueueTopics& topics,
                     std::shared_ptr<QueueItems> items)
    : clients_{clients},
      topics_{topics},
      items_{std::move(items)},
      reader_{clients.reads, items_->topic()},
      intake_{clients, items_->topic(), intake_events()},
      tail_{clients.tails->follow(items_->topic())},
      journal_{clients, topics},
      codec_{items_->topic().info.id} {
  state_.raise_floor(
      std::max(items_->stored_floor(), items_->topic().info.partitions[0].first_offset));
}

Async<std::shared_ptr<WorkQueue>> WorkQueue::open(async::Clients& clients,
                                                  const QueueTopics& topics) {
  std::shared_ptr<QueueItems> items = co_await QueueItems::open(clients, topics.items);
  const auto queue = std::make_shared<WorkQueue>(clients, topics, std::move(items));
  const auto replay = [&](const RecordView& record) {
    queue->codec_.replay(record.value, queue->state_, this_moment(), record.timestamp);
  };
  co_await queue->journal_.open(replay);
  co_await queue->intake_.recall_delays();
  co_await queue->intake_.finish_redrive(topics.dead);
  co_await queue->look_at_topic();
  co_return queue;
}

void WorkQueue::enter() {
  if (!is_open()) throw Error{ErrorCode::closed, "the queue was closed"};
  last_use_ = now();
}

void WorkQueue::check_not_closed() const {
  if (closed_) throw Error{ErrorCode::closed, "the queue was closed"};
}

// Those who wait for an item then move on to the queue's next life.
void WorkQueue::shut() {
  closed_ = true;
  takers_.notify_all();
  watcher_.cancel();
}

void WorkQueue::raise_end(Offset end) {
  known_end_ = std::max(known_end_, end);
  if (!intake_is_committing_) end_ = known_end_;
}

Intake::Events WorkQueue::intake_events() {
  const auto committing = [this](bool is_under_way) {
    intake_is_committing_ = is_under_way;
    raise_end(0);
    wake_taker();
    if (!is_under_way) watcher_.wake();
  };
  const auto stored = [this](Offset item, Instant not_before) {
    if (not_before > now()) state_.delay_new(item, not_before);
    raise_end(item + 1);
  };
  return {committing, stored};
}

Async<> WorkQueue::look_at_topic() {
  try {
    const Offset end = co_await items_->end(state_.floor());
    raise_end(end);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::topic_deleted || error.code() == ErrorCode::closed) shut();
    throw;
  }
}

// Only one is woken, and wakes the next, since most would find nothing.
void WorkQueue::wake_taker() {
  if (state_.counts(end_).ready > 0) takers_.notify_one();
}

Async<std::vector<Offset>> WorkQueue::add_plain(std::span<const NewItem> items) {
  std::vector<Record> records;
  std::ranges::transform(items, std::back_inserter(records), &NewItem::record);
  const auto positions = co_await clients_.producer.produce(items_->topic(), records);
  std::vector<Offset> ids;
  std::ranges::transform(positions, std::back_inserter(ids), &RecordPosition::offset);
  if (!ids.empty()) raise_end(ids.back() + 1);
  co_return ids;
}

void WorkQueue::note_failure_to_add(const Error& error) {
  if (error.code() == ErrorCode::topic_deleted ||
      (intake_is_committing_ && error.outcome() == Outcome::unknown))
    shut();
}

Async<AddedItems> WorkQueue::add(std::span<const NewItem> items) {
  enter();
  const std::size_t delayed =
      std::ranges::count_if(items, [](const NewItem& item) { return item.delay > 0ms; });
  const bool is_plain = delayed == 0 && std::ranges::all_of(items, [](const NewItem& item) {
                          return item.dedup_id.empty();
                        });
  if (delayed > 0 &&
      state_.counts(end_).delayed + delayed_on_their_way_ + delayed > QueueState::max_delayed_items)
    throw make_error(ErrorCode::limit_exceeded, "a queue holds at most {} delayed items",
                     QueueState::max_delayed_items);
  delayed_on_their_way_ += delayed;
  const std::shared_ptr<void> arrival{nullptr, [&](void*) { delayed_on_their_way_ -= delayed; }};
  AddedItems added;
  try {
    // GCC 12 miscompiles a choice inside co_await.
    Async<std::vector<Offset>> adding = is_plain ? add_plain(items) : intake_.add(items);
    added.ids = co_await std::move(adding);
  } catch (const Error& error) {
    note_failure_to_add(error);
    throw;
  }
  added.ready = state_.counts(known_end_).ready;
  wake_taker();
  co_return added;
}

Async<std::uint64_t> WorkQueue::redrive(std::uint64_t most, const async::Waiter& caller) {
  enter();
  co_await do_chores();
  try {
    co_return co_await intake_.redrive(topics_.dead, most, caller);
  } catch (const Error& error) {
    note_failure_to_add(error);
    throw with_outcome(error, Outcome::unknown);
  }
}

// An item is listed before it is read, so that the caller knows of it if the read fails.
Async<> WorkQueue::read_items(std::vector<TakenItem>& items, const NextItem& next) {
  const async::Mutex::Lock lock = co_await reading_.lock();
  const async::Fetched* stretch = nullptr;
  // An item keeps its whole stretch in memory, so past the limit no further one is read.
  std::size_t bytes_in_memory = 0;
  for (std::size_t bytes = 0; bytes < max_bytes_at_once;) {
    const std::optional<Delivery> delivery =
        next(bytes_in_memory < max_bytes_at_once ? end_ : std::min(end_, stretch->end_offset));
    if (!delivery) break;
    items.push_back({*delivery});
    items.back().content = co_await reader_.read(delivery->lease.item, end_);
    const StoredItem& item = items.back().content;
    bytes += format::next_record(item.record) - item.record;
    if (std::exchange(stretch, item.memory.get()) != item.memory.get())
      bytes_in_memory += item.memory->bytes;
  }
}

// They are merely held while they are read, so that no commit stores a try that nobody had.
Async<std::vector<TakenItem>> WorkQueue::hold_ready(std::size_t count) {
  std::vector<TakenItem> held;
  state_.expire(now());
  if (state_.counts(end_).ready == 0) co_return held;
  const NextItem next = [&](Offset before) {
    return held.size() < count ? state_.take(before, random_id(), std::nullopt) : std::nullopt;
  };
  try {
    co_await read_items(held, next);
    check_not_closed();
  } catch (const Error& error) {
    for (const TakenItem& item : held)
      state_.settle(item.delivery.lease, {Verdict::release}, now());
    if (error.code() == ErrorCode::topic_deleted) shut();
    wake_taker();
    throw;
  }
  if (!held.empty()) wake_taker();
  co_return held;
}

Async<std::vector<TakenItem>> WorkQueue::take(Taking options, async::Waiter& waiter) {
  enter();
  co_await look_at_topic();
  std::vector<TakenItem> taken = co_await hold_ready(options.count);
  while (taken.empty() && now() < options.deadline) {
    if (takers_.empty()) watcher_.wake();
    check_not_closed();
    co_await takers_.wait(waiter, options.deadline);
    if (waiter.cancelled()) {
      wake_taker();
      co_return taken;
    }
    enter();
    taken = co_await hold_ready(options.count);
  }
  if (taken.empty()) refuse_if_at_limit();
  for (TakenItem& item : taken)
    item.delivery = state_.start_lease(item.delivery.lease, now() + options.lease);
  if (options.lease < chore_interval) watcher_.wake();
  if (state_.has_changes()) co_await persist();
  co_return taken;
}

void WorkQueue::refuse_if_at_limit() const {
  if (state_.counts(end_).ready > 0) {
    throw make_error(ErrorCode::limit_exceeded,
                     "{} items are handed out and not done, which is the limit",
                     QueueState::max_open_items);
  }
}

// It waits only if it throws.
Async<> WorkQueue::check_current(std::span<const Lease> leases) {
  state_.expire(now());
  const auto stale = std::ranges::find_if(
      leases, [this](const Lease& lease) { return !state_.is_current(lease); });
  if (stale == leases.end()) co_return;
  const auto is_done = [this](const Lease& lease) { return state_.is_done(lease.item); };
  if (stale->item >= known_end_)
    throw make_error(ErrorCode::conflict, "the queue has no item {}", stale->item);
  if (!is_done(*stale))
    throw make_error(ErrorCode::conflict, "the lease on item {} has run out or was given back",
                     stale->item);
  const bool are_all_done = std::ranges::all_of(leases, is_done);
  // What ended it may not be stored yet.
  co_await persist();
  throw make_error(are_all_done ? ErrorCode::item_done : ErrorCode::conflict,
                   "item {} is done already, by an ack or as a dead letter{}", stale->item,
                   are_all_done ? "" : ", but others of these leases are not");
}

Async<> WorkQueue::settle(std::span<const Lease> leases, const QueueState::Settlement& settlement) {
  enter();
  if (settlement.verdict != Verdict::give_back) co_await check_current(leases);
  for (const Lease& lease : leases) {
    if (state_.is_current(lease))
      state_.settle(lease, settlement, now());  // One may be listed twice.
  }
  wake_taker();
  if (settlement.verdict == Verdict::release) watcher_.wake();
  co_await persist();
}

Async<> WorkQueue::extend(std::span<const Lease> leases, Duration lease) {
  enter();
  co_await check_current(leases);
  for (const Lease& one : leases) state_.extend(one, now() + lease);
  if (lease < chore_interval) watcher_.wake();
  co_await persist();
}

Async<bool> WorkQueue::hand_over(const Recipient& recipient) {
  enter();
  co_await look_at_topic();
  const std::vector<TakenItem> held = co_await hold_ready(1);
  if (held.empty()) {
    refuse_if_at_limit();
    co_return false;
  }
  const Lease hold = held[0].delivery.lease;
  ++handing_over_;
  std::exception_ptr failure;
  bool done = false;
  try {
    done = co_await recipient(held[0].content.fields().value, state_.counts(end_).ready);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  state_.settle(hold, {done ? Verdict::ack : Verdict::release}, now());
  wake_taker();
  try {
    if (done) co_await persist();
  } catch (const Error& error) {
    log(LogLevel::error, "item {} of {} was handed out and may come again: {}", hold.item,
        quote(items_->topic().info.name), error.what());
  }
  --handing_over_;
  stored_.notify_all();
  if (failure) std::rethrow_exception(failure);
  co_return true;
}

Async<QueueInfo> WorkQueue::describe(QueueSettings settings) {
  enter();
  state_.alter(settings);
  co_await do_chores();
  const auto [ready, leased, delayed] = state_.counts(end_);
  QueueInfo info{state_.rules(), {}, ready, leased, delayed};
  info.floor = state_.floor();
  co_return info;
}

// One call commits for all whose changes came before it began.
Async<> WorkQueue::persist() {
  const std::uint64_t needed = commits_begun_ + 1;
  while (commits_ended_ < needed && commits_ended_ != commits_begun_) co_await stored_.wait();
  if (failed_commit_ && failed_commit_->first <= needed) throw Error{failed_commit_->second};
  if (commits_ended_ >= needed) co_return;
  check_not_closed();
  ++commits_begun_;
  try {
    co_await store_changes();
  } catch (const Error& error) {
    // Dead letters can take several commits, of which the first has the callers' other changes.
    failed_commit_.emplace(needed, with_outcome(error, Outcome::unknown));
  } catch (const std::exception& error) {
    failed_commit_.emplace(needed, Error{ErrorCode::internal, error.what(), Outcome::unknown});
  }
  if (failed_commit_) shut();
  ++commits_ended_;
  stored_.notify_all();
  if (failed_commit_) throw Error{failed_commit_->second};
}

Async<> WorkQueue::store_changes() {
  bool commits = state_.has_changes();
  if (journal_behind_) {
    // Asking costs less than a commit that fails.
    const async::Admin::Trouble trouble = co_await clients_.admin.trouble();
    commits = trouble.storing.empty();
  }
  while (commits) {
    if (!co_await commit_record()) break;
    if (!state_.dead(1).empty()) continue;
    if (!floor_is_due_) co_return;
    commits = false;
  }
  // Acks in order need only the floor.
  floor_is_due_ = false;
  co_await items_->store_floor(state_.floor());
}

// Returns false if the disk is full.
Async<bool> WorkQueue::commit_record() {
  const std::vector<DeadItem> dead = state_.dead(max_letters_at_once);
  std::vector<TakenItem> letters;
  const NextItem next = [&](Offset before) -> std::optional<Delivery> {
    if (letters.size() == dead.size()) return std::nullopt;
    const Delivery& oldest = dead[letters.size()].last;
    return letters.empty() || oldest.lease.item < before ? std::optional{oldest} : std::nullopt;
  };
  if (!dead.empty()) co_await read_items(letters, next);
  std::vector<Offset> buried;
  for (const auto& [last, content] : letters) {
    journal_.add_dead_letter(dead[buried.size()], content);
    buried.push_back(last.lease.item);
  }
  const std::string record = codec_.make_record(state_, buried, this_moment());
  try {
    co_await journal_.commit(record);
  } catch (const Error& error) {
    if (!is_refusal_of_full_disk(error)) throw;
    codec_.record_lost();
    if (!std::exchange(journal_behind_, true)) {
      log(LogLevel::warning, "{} keeps its leases and acks in memory until the disk has room: {}",
          quote(items_->topic().info.name), error.what());
    }
    co_return false;
  }
  journal_behind_ = false;
  state_.bury(buried);
  co_return true;
}

Async<> WorkQueue::do_chores() {
  co_await look_at_topic();
  state_.expire(now());
  wake_taker();
  floor_is_due_ = true;
  co_await persist();
}

bool WorkQueue::is_idle() const {
  return last_use_ + idle_time < now() && takers_.empty() && state_.counts(end_).leased == 0 &&
         !journal_behind_;
}

Async<> WorkQueue::watch() {
  Instant next_chores = now() + chore_interval;
  try {
    while (is_open() && !is_idle()) {
      if (takers_.empty()) {
        co_await watcher_.sleep_until(next_chores);
      } else {
        const async::Places end{{0, known_end_}};
        co_await tail_->wait(end, watcher_, std::min(next_chores, state_.next_expiry()));
        raise_end(tail_->end(0));
        state_.expire(now());
        wake_taker();
      }
      if (!is_open() || now() < next_chores) continue;
      reader_.drop_unused_memory();
      co_await do_chores();
      next_chores = now() + chore_interval;
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::topic_deleted && error.code() != ErrorCode::closed)
      log(LogLevel::error, "closing {}: {}", quote(items_->topic().info.name), error.what());
  }
}

Async<> WorkQueue::close() {
  closing_ = true;
  // Their items would otherwise go out a second time.
  while (handing_over_ > 0) co_await stored_.wait();
  shut();
  while (commits_ended_ != commits_begun_) co_await stored_.wait();
  co_await intake_.close();
  co_await journal_.close();
  items_->release();
}

}  // namespace runnel::queue
