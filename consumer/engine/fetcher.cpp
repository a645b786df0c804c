#include "consumer/engine/fetcher.h"

#include <algorithm>

#include "stream/base/logging.h"

namespace runnel::consumer {

Fetcher::Fetcher(EventLoop& loop, Connection& connection, ReaderOptions options)
    : loop_{loop}, connection_{connection}, options_{std::move(options)} {
  if (options_.to) options_.until = Until::current_end;
}

// Wraps a callback so that it runs under the lock, and then wakes both of the reader's threads.
template <class... Args>
std::function<void(Args...)> Fetcher::locked(
    std::type_identity_t<std::function<void(Args...)>> change) {
  return [weak = weak_from_this(), change = std::move(change)](Args... args) {
    const auto self = weak.lock();
    if (!self) return;
    auto lock = self->lock();
    change(std::forward<Args>(args)...);
    self->wakeup_.wake_poller();
    self->schedule_advance();
    // The lock goes first, or the application would wake only to wait for it.
    lock.unlock();
    self->wakeup_.wake_sleeper();
  };
}

std::shared_ptr<Fetcher> Fetcher::start(EventLoop& loop, Connection& connection,
                                        ReaderOptions options, Mode mode) {
  std::shared_ptr<Fetcher> fetcher{new Fetcher{loop, connection, std::move(options)}};
  Fetcher* const self = fetcher.get();
  const auto under_lock = fetcher->locked<const Task&>([](const Task& change) { change(); });
  if (mode == Mode::read_files) {
    fetcher->read_ahead_ =
        std::make_unique<ReadAhead>(connection, fetcher->options_, fetcher->changed_, under_lock);
  }
  const auto on_released = [self](PartitionState& state) {
    self->subscriptions_.at(state.subscription).drop(state);
    self->note_new_assignment();
  };
  fetcher->positions_.emplace(
      connection, PositionCommitter::Reader{
                      fetcher->options_, fetcher->changed_, fetcher->wakeup_,
                      [self]() -> const PartitionStates& { return self->states(); }, under_lock,
                      on_released, [self](const Error& error) { self->failure_ = error; }});
  connection.observe(fetcher);
  return fetcher;
}

Subscription* Fetcher::find(std::uint32_t id) {
  const auto found = subscriptions_.find(id);
  return found == subscriptions_.end() ? nullptr : &found->second;
}

Subscription& Fetcher::subscription_of(std::string_view topic) {
  if (const auto found = by_name_.find(topic); found != by_name_.end())
    return subscriptions_.at(found->second);
  throw make_error(ErrorCode::invalid_argument, "the reader is not subscribed to topic {}",
                   quote(topic));
}

const PartitionStates& Fetcher::states() {
  if (states_) return *states_;
  states_.emplace();
  for (const auto& [id, subscription] : subscriptions_) {
    for (const auto& [partition, state] : subscription.states()) states_->push_back(state);
  }
  return *states_;
}

const std::optional<Error>& Fetcher::lasting_failure() const {
  return lasting_failure_ || failed_.empty() ? lasting_failure_
                                             : subscriptions_.at(*failed_.begin()).failure;
}

void Fetcher::erase(std::uint32_t id) {
  by_name_.erase(subscriptions_.at(id).topic().info.name);
  failed_.erase(id);
  tails_.erase(id);
  subscriptions_.erase(id);
  note_new_assignment();
}

void Fetcher::subscribe(const KnownTopic& topic, From from, const Done& done, Reason reason) {
  const auto guard = lock();
  if (const auto namesake = by_name_.find(topic.info.name); namesake != by_name_.end()) {
    Subscription& old = subscriptions_.at(namesake->second);
    if (old.topic().key == topic.key) {
      old.named = old.named || reason == Reason::name;
      return done({});
    }
    // What is left under this name is a topic that was deleted.
    old.named = false;
    cancel(namesake->second, {ErrorCode::topic_deleted, ""});
  }
  const std::uint32_t id = ++last_subscription_;
  by_name_[topic.info.name] = id;
  Subscription& added =
      subscriptions_
          .try_emplace(id, id, topic, from, options_,
                       read_ahead_ ? PendingBatch::Stage::announced : PendingBatch::Stage::ready,
                       changed_)
          .first->second;
  added.named = reason == Reason::name;
  connection_.call<wire::LocatedT>(
      added.registration(),
      locked<Result<wire::LocatedT>>([this, id, done](Result<wire::LocatedT> answer) {
        if (!subscriptions_.contains(id)) {
          // The request may have been sent again after the one that ended the subscription.
          connection_.tell(wire::wrap(wire::DeregisterConsumerT{.subscription = id}));
          return done({});
        }
        Subscription& subscription = subscriptions_.at(id);
        try {
          subscription.start(answer.value());
        } catch (const Error& error) {
          done(tl::unexpected{naming_topic(error, subscription.topic().info.name)});
          return erase(id);
        }
        note_new_assignment();
        done({});
      }));
}

void Fetcher::never_end() {
  const auto guard = lock();
  if (std::exchange(options_.until, Until::never) == Until::never) return;
  for (auto& [id, subscription] : subscriptions_) subscription.forget_end();
  schedule_advance();
}

void Fetcher::fail(const Error& error, bool for_good) {
  const auto guard = lock();
  std::optional<Error>& failure = for_good ? lasting_failure_ : failure_;
  failure = error;
  wakeup_.interrupt();
  wakeup_.wake();
}

void Fetcher::unsubscribe(const std::function<bool(const Subscription&)>& chosen,
                          const Done& done) {
  const auto guard = lock();
  const auto stored = std::make_shared<Result<>>();

  positions_->store_all([stored](const Result<>& result) { *stored = result; });
  for (auto next = subscriptions_.begin(); next != subscriptions_.end();) {
    const auto& [id, subscription] = *next++;
    if (!chosen(subscription)) continue;
    for (const auto& [partition, state] : subscription.states()) {
      state->ownership = Ownership::gone;
      schedule_advance(state);
      if (state->progress.unacked && options_.ack_mode == AckMode::manual) lost_.push_back(state);
    }
    connection_.tell(wire::wrap(wire::DeregisterConsumerT{.subscription = id}));
    erase(id);
  }
  wakeup_.wake();
  // Without a connection the broker has already let this reader go.
  if (positions_->is_idle() && (!connection_.connected() || options_.group.empty()))
    return done({});
  connection_.call(wire::PingT{}, [stored, done](const Result<wire::DoneT>&) {
    done(*stored || PositionCommitter::comes_by_push(stored->error()) ? Result<>{} : *stored);
  });
}

void Fetcher::store_positions(const Done& done) {
  const auto guard = lock();
  positions_->store_all(done);
}

void Fetcher::on_connected() {
  const auto guard = lock();
  offline_ = false;
  tails_.clear();
  for (auto& [key, subscription] : subscriptions_) {
    if (!subscription.started() || subscription.failure) continue;
    subscription.reconnected();
    connection_.call<wire::LocatedT>(
        subscription.registration(),
        locked<Result<wire::LocatedT>>([this, id = key](Result<wire::LocatedT> answer) {
          if (answer) return add_partitions(id, answer.value().offsets.size());
          // An unknown outcome ends the connection, and the next one registers again.
          if (answer.error().outcome() == Outcome::failed) cancel(id, answer.error());
        }));
  }
  schedule_advance();
}

void Fetcher::add_partitions(std::uint32_t id, std::size_t count) {
  Subscription* const subscription = find(id);
  if (subscription == nullptr || !subscription->started() || subscription->failure) return;
  subscription->grow_to(count);
  note_new_assignment();
  schedule_advance();
}

void Fetcher::cancel(std::uint32_t id, const Error& error) {
  Subscription* const subscription = find(id);
  if (subscription == nullptr) return;
  subscription->failure = naming_topic(error, subscription->topic().info.name);
  while (!subscription->states().empty())
    subscription->drop(*PartitionStates::value_type{subscription->states().begin()->second});
  failed_.insert(id);
  if (!subscription->named && error.code() == ErrorCode::topic_deleted) {
    log(LogLevel::warning, "{}", subscription->failure->what());
    erase(id);
  } else if (!subscription->named && error.code() == ErrorCode::unknown_topic) {
    log(LogLevel::warning, "passing over topic {}: {}", quote(subscription->topic().info.name),
        error.what());
    erase(id);
  }
  note_new_assignment();
  schedule_advance();
  wakeup_.interrupt();
}

void Fetcher::on_push(wire::Message& message) {
  const auto guard = lock();
  if (const auto* notifications = message.AsNotifications()) {
    Subscription* const subscription = find(notifications->subscription);
    if (subscription == nullptr) return;
    if (const Result<> received = subscription->receive(*notifications, loop_.now()); !received) {
      cancel(notifications->subscription, received.error());
      return wakeup_.wake();
    }
    advance();
    // Waking the application for a batch that is still being read would only delay it.
    const auto is_batch = [window = EventWindow::of(options_)](const wire::Notification& item) {
      return item.content() == wire::Content::Batch && !can_be_passed(item, window);
    };
    if (read_ahead_ && std::ranges::all_of(notifications->items, is_batch)) return;
  } else if (const auto* assignment = message.AsAssignment()) {
    if (Subscription* const subscription = find(assignment->subscription)) {
      for (const auto& state : subscription->assign(*assignment)) {
        log(LogLevel::warning, "{}", eviction(*state, options_.group).what());
        lost_.push_back(state);
      }
      note_new_assignment();
      wakeup_.interrupt();
      schedule_advance();
    }
  } else if (const auto altered = alteration_in(message)) {
    const auto named = by_name_.find(altered->info.name);
    if (named != by_name_.end() && subscriptions_.at(named->second).topic().key == altered->key)
      add_partitions(named->second, altered->partitions());
  } else if (const auto* holder = message.AsMandateHolder()) {
    return follow_tail(*holder);
  } else if (const auto* closed = message.AsWritersClosed()) {
    if (Subscription* const subscription = find(closed->subscription))
      subscription->writers_closed(*closed);
    schedule_advance();
  } else if (const auto* cancelled = message.AsCancelled();
             cancelled != nullptr && cancelled->failure) {
    cancel(cancelled->subscription, from_wire(*cancelled->failure));
  }
  wakeup_.wake();
}

void Fetcher::follow_tail(const wire::MandateHolderT& holder) {
  const std::uint32_t id = holder.subscription;
  tails_.erase(id);
  const Subscription* const subscription = find(id);
  const ConnectionInfo& info = connection_.info();
  if (subscription == nullptr || holder.writer == 0 || !read_ahead_ ||
      info.access != Access::direct)
    return;
  using View = std::shared_ptr<const MemoryView>;
  loop_.ask_for_view(
      mandate_path(info.data_directory, subscription->topic().info.id, WriterId{holder.writer}),
      locked<View>([this, id](View view) {
        const auto tail = TailReader::of(std::move(view));
        if (tail && subscriptions_.contains(id)) tails_[id] = tail;
      }));
}

bool Fetcher::take_from_tails() {
  bool taken = false;
  for (const auto& [id, tail] : tails_) taken = subscriptions_.at(id).take_from(*tail) || taken;
  return taken;
}

bool Fetcher::wait(std::unique_lock<std::mutex>& lock, Instant deadline) {
  // The tails are copied, because the I/O thread may drop one during the wait.
  const auto kept = tails_;
  std::vector<WatchedFutex> watched;
  watched.reserve(kept.size() + 1);
  for (const auto& [id, tail] : kept) watched.push_back(tail->watch());
  return wakeup_.wait(lock, deadline, std::move(watched), options_.spin);
}

void Fetcher::note_handing_out(const std::shared_ptr<PartitionState>& state,
                               const PendingBatch& pending) {
  changed_.add(state);
  if (state->window.queue.size() > 1 || !state->is(Ownership::held) ||
      pending.notification.extent().num_bytes() > loop_.thresholds.small_flush_bytes ||
      !positions_->will_look_again())
    schedule_advance();
}

void Fetcher::advance_if_due() {
  if (!changed_.for_fetcher.empty()) schedule_advance();
}

void Fetcher::on_gave_up(const Error& error) {
  const auto guard = lock();
  failure_ = error;
  offline_ = true;
  wakeup_.wake();
}

std::optional<Error> Fetcher::take_failure() {
  if (!failure_ && std::exchange(offline_, false))
    loop_.post([&connection = connection_] { connection.open(); });
  std::optional<Error> taken;
  failure_.swap(taken);
  return taken;
}

void Fetcher::schedule_advance(const std::shared_ptr<PartitionState>& state) {
  changed_.add(state);
  schedule_advance();
}

void Fetcher::schedule_advance() {
  if (std::exchange(advance_scheduled_, true)) return;
  loop_.post([weak = weak_from_this()] {
    const auto self = weak.lock();
    if (!self) return;
    const auto guard = self->lock();
    self->advance_scheduled_ = false;
    self->advance();
  });
}

void Fetcher::advance() {
  PartitionStates changed;
  while (!changed_.for_fetcher.empty()) changed.push_back(changed_.for_fetcher.pop_front());
  if (read_ahead_) read_ahead_->fill(changed);
  // Nothing is lost by stopping here, since the next connection counts as a change to every
  // partition.
  if (!connection_.connected()) return;
  std::erase_if(changed, [](const auto& state) { return state->is(Ownership::gone); });
  ask_for_more(changed);
  if (!options_.group.empty()) positions_->review(changed);
}

void Fetcher::ask_for_more(const PartitionStates& changed) {
  wire::AckT ack;
  std::map<std::uint32_t, wire::FetchT> fetches;
  for (const auto& state : changed)
    subscriptions_.at(state->subscription).ask_for_more(*state, fetches[state->subscription], ack);
  for (auto& [id, fetch] : fetches) {
    if (!fetch.cursors.empty()) connection_.tell(wire::wrap(std::move(fetch)));
  }
  if (!ack.credits.empty()) connection_.tell(wire::wrap(std::move(ack)));
}

}  // namespace runnel::consumer
