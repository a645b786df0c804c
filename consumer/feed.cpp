#include "consumer/feed.h"

#include <sys/eventfd.h>

#include <algorithm>

#include "stream/logging.h"

namespace runnel::consumer {

namespace {

bool awaits_automatic_ack(const std::shared_ptr<Lane>& lane) {
  return !lane->gone && (lane->leased || lane->processed != lane->stored);
}

// An eviction or a deletion reaches the application by a message of its own.
bool comes_by_push(const Error& error) {
  return error.code() == ErrorCode::evicted || error.code() == ErrorCode::topic_deleted;
}

}  // namespace

Feed::Feed(EventLoop& loop, Connection& connection, ReaderOptions options)
    : loop_{loop}, connection_{connection}, options_{std::move(options)} {}

// Wraps a callback, which then runs under the lock, and is followed by whatever it made possible.
template <class... Args>
std::function<void(Args...)> Feed::locked(
    std::type_identity_t<std::function<void(Args...)>> change) {
  return [weak = weak_from_this(), change = std::move(change)](Args... args) {
    const auto self = weak.lock();
    if (!self) return;
    auto lock = self->lock();
    change(std::forward<Args>(args)...);
    self->signal_descriptor();
    self->poke();
    // Otherwise the application would wake only to wait for the lock.
    lock.unlock();
    self->changed_.notify_all();
  };
}

std::shared_ptr<Feed> Feed::start(EventLoop& loop, Connection& connection, ReaderOptions options,
                                  Mode mode) {
  std::shared_ptr<Feed> feed{new Feed{loop, connection, std::move(options)}};
  if (mode == Mode::read_files) {
    feed->read_ahead_ = std::make_unique<ReadAhead>(
        loop, connection, feed->options_.read_ahead_bytes, feed->changed_lanes_,
        feed->locked<const Task&>([](const Task& change) { change(); }));
  }
  connection.observe(feed);
  return feed;
}

Subscription* Feed::find(std::uint32_t id) {
  const auto found = subscriptions_.find(id);
  return found == subscriptions_.end() ? nullptr : &found->second;
}

Subscription& Feed::subscription_of(std::string_view topic) {
  if (const auto found = by_name_.find(topic); found != by_name_.end())
    return subscriptions_.at(found->second);
  throw make_error(ErrorCode::invalid_argument, "the reader is not subscribed to topic {}",
                   quote(topic));
}

const Lanes& Feed::lanes() {
  if (lanes_) return *lanes_;
  lanes_.emplace();
  for (const auto& [id, subscription] : subscriptions_) {
    for (const auto& [partition, lane] : subscription.lanes()) lanes_->push_back(lane);
  }
  return *lanes_;
}

const Status& Feed::lasting_failure() const {
  return lasting_failure_ || failed_.empty() ? lasting_failure_
                                             : subscriptions_.at(*failed_.begin()).failure;
}

void Feed::erase(std::uint32_t id) {
  by_name_.erase(subscriptions_.at(id).topic().info.name);
  failed_.erase(id);
  subscriptions_.erase(id);
  lanes_.reset();
}

void Feed::subscribe(const KnownTopic& topic, From from, const Done& done, Reason reason) {
  const auto guard = lock();
  if (const auto namesake = by_name_.find(topic.info.name); namesake != by_name_.end()) {
    Subscription& old = subscriptions_.at(namesake->second);
    if (old.topic().key == topic.key) {
      old.named = old.named || reason == Reason::name;
      return done(std::monostate{});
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
                       read_ahead_ ? Entry::State::announced : Entry::State::ready, changed_lanes_)
          .first->second;
  added.named = reason == Reason::name;
  connection_.call<wire::LocatedT>(
      added.registration(),
      locked<Result<wire::LocatedT>>([this, id, done](Result<wire::LocatedT> answer) {
        if (!subscriptions_.contains(id)) return done(std::monostate{});
        Subscription& subscription = subscriptions_.at(id);
        try {
          subscription.start(answer.value());
        } catch (const Error& error) {
          done(naming_topic(error, subscription.topic().info.name));
          return erase(id);
        }
        lanes_.reset();
        done(std::monostate{});
      }));
}

void Feed::never_end() {
  const auto guard = lock();
  if (std::exchange(options_.until, Until::never) == Until::never) return;
  for (auto& [id, subscription] : subscriptions_) subscription.forget_end();
  poke();
}

void Feed::fail(const Error& error, bool for_good) {
  const auto guard = lock();
  (for_good ? lasting_failure_ : failure_) = error;
  attention_ = true;
  signal();
}

void Feed::unsubscribe(const std::function<bool(const Subscription&)>& chosen, const Done& done) {
  const auto guard = lock();
  const auto failure = std::make_shared<Status>();

  send_moves(unstored_positions(),
             [failure](const Result<std::monostate>& stored) { *failure = stored.status(); });
  for (auto next = subscriptions_.begin(); next != subscriptions_.end();) {
    const auto& [id, subscription] = *next++;
    if (!chosen(subscription)) continue;
    for (const auto& [partition, lane] : subscription.lanes()) {
      lane->gone = true;
      poke(lane);
      if (lane->unacked && options_.ack_mode == AckMode::manual) lost_.push_back(lane);
    }
    connection_.tell(wire::wrap(wire::DeregisterConsumerT{.subscription = id}));
    erase(id);
  }
  signal();
  // Without a connection the broker has already let this reader go.
  if (moves_under_way_ == 0 && (!connection_.connected() || options_.group.empty()))
    return done(std::monostate{});
  connection_.call(wire::PingT{}, [failure, done](const Result<wire::DoneT>&) {
    if (*failure && !comes_by_push(**failure)) return done(**failure);
    done(std::monostate{});
  });
}

void Feed::store_positions(const Done& done) {
  const auto guard = lock();
  send_moves(unstored_positions(), done);
}

void Feed::on_connected() {
  const auto guard = lock();
  offline_ = false;
  for (auto& [key, subscription] : subscriptions_) {
    if (!subscription.started() || subscription.failure) continue;
    subscription.reconnected();
    connection_.call<wire::LocatedT>(
        subscription.registration(),
        locked<Result<wire::LocatedT>>([this, id = key](const Result<wire::LocatedT>& answer) {
          const Error* const error = answer.error();
          // An unknown outcome ends the connection, and the next one registers again.
          if (error != nullptr && error->outcome() == Outcome::failed) cancel(id, *error);
        }));
  }
  poke();
}

void Feed::cancel(std::uint32_t id, const Error& error) {
  Subscription* const subscription = find(id);
  if (subscription == nullptr) return;
  subscription->failure = naming_topic(error, subscription->topic().info.name);
  while (!subscription->lanes().empty())
    subscription->drop(*Lanes::value_type{subscription->lanes().begin()->second});
  failed_.insert(id);
  if (!subscription->named && error.code() == ErrorCode::topic_deleted) {
    log(LogLevel::warning, "{}", subscription->failure->what());
    erase(id);
  }
  lanes_.reset();
  poke();
  attention_ = true;
}

void Feed::on_push(wire::Message& message) {
  const auto guard = lock();
  if (const auto* notifications = message.AsNotifications()) {
    Subscription* const subscription = find(notifications->subscription);
    if (subscription == nullptr) return;
    if (const Status bug = subscription->receive(*notifications, loop_.now())) {
      cancel(notifications->subscription, *bug);
      return signal();
    }
    advance();
    // Waking the application for a batch that is still being read would only delay it.
    const auto is_batch = [](const wire::Notification& item) {
      return item.content() == wire::Content::Batch;
    };
    if (read_ahead_ && std::ranges::all_of(notifications->items, is_batch)) return;
  } else if (const auto* assignment = message.AsAssignment()) {
    if (Subscription* const subscription = find(assignment->subscription)) {
      for (const auto& lane : subscription->assign(*assignment)) {
        log(LogLevel::warning, "{}", eviction(*lane, options_.group).what());
        lost_.push_back(lane);
      }
      lanes_.reset();
      attention_ = true;
      poke();
    }
  } else if (const auto* closed = message.AsWritersClosed()) {
    if (Subscription* const subscription = find(closed->subscription))
      subscription->writers_closed(*closed);
    poke();
  } else if (const auto* cancelled = message.AsCancelled();
             cancelled != nullptr && cancelled->failure) {
    cancel(cancelled->subscription, from_wire(*cancelled->failure));
  }
  signal();
}

void Feed::on_gave_up(const Error& error) {
  const auto guard = lock();
  failure_ = error;
  offline_ = true;
  signal();
}

Status Feed::take_failure() {
  if (!failure_ && std::exchange(offline_, false))
    loop_.post([&connection = connection_] { connection.open(); });
  return std::exchange(failure_, std::nullopt);
}

void Feed::poke(const std::shared_ptr<Lane>& lane) {
  changed_lanes_.add(lane);
  poke();
}

void Feed::poke() {
  if (std::exchange(poked_, true)) return;
  loop_.post([weak = weak_from_this()] {
    const auto self = weak.lock();
    if (!self) return;
    const auto guard = self->lock();
    self->poked_ = false;
    self->advance();
  });
}

void Feed::advance() {
  Lanes changed;
  while (!changed_lanes_.for_feed.empty()) changed.push_back(changed_lanes_.for_feed.pop_front());
  if (read_ahead_) read_ahead_->fill(changed);
  // A new connection counts as a change to every lane.
  if (!connection_.connected()) return;
  std::erase_if(changed, [](const auto& lane) { return lane->gone; });
  ask_for_more(changed);
  if (options_.group.empty()) return;
  release_revoked(changed);
  start_ack_timer(changed);
}

void Feed::ask_for_more(const Lanes& changed) {
  wire::AckT ack;
  std::map<std::uint32_t, wire::FetchT> fetches;
  for (const auto& lane : changed)
    subscriptions_.at(lane->subscription).ask_for_more(*lane, fetches[lane->subscription], ack);
  for (auto& [id, fetch] : fetches) {
    if (!fetch.cursors.empty()) connection_.tell(wire::wrap(std::move(fetch)));
  }
  if (!ack.credits.empty()) connection_.tell(wire::wrap(std::move(ack)));
}

void Feed::release_revoked(const Lanes& changed) {
  std::vector<LaneMove> moves;
  for (const auto& lane : changed) {
    if (lane->revoked && lane->leased && !is_open(*lane, options_.ack_mode)) attention_ = true;
    if (!can_release(*lane, options_.ack_mode)) continue;
    lane->releasing = true;
    moves.push_back({lane, lane->processed, true});
  }
  send_moves(std::move(moves), [this](const Result<std::monostate>& result) { report(result); });
}

void Feed::start_ack_timer(const Lanes& changed) {
  if (ack_timer_running_ || options_.ack_mode != AckMode::automatic ||
      std::ranges::none_of(changed, awaits_automatic_ack))
    return;
  ack_timer_running_ = true;
  loop_.after(options_.ack_interval, locked<>([this] { on_ack_timer(); }));
}

void Feed::on_ack_timer() {
  ack_timer_running_ = false;
  // An application in the middle of a batch has got further than its lane shows.
  attention_ = true;
  for (const auto& lane : lanes()) {
    if (awaits_automatic_ack(lane)) poke(lane);
  }
  if (moves_under_way_ > 0 || !connection_.connected()) return;
  send_moves(unstored_positions(),
             [this](const Result<std::monostate>& result) { report(result); });
}

void Feed::report(const Result<std::monostate>& result) {
  if (const Error* error = result.error(); error != nullptr && !comes_by_push(*error))
    failure_ = *error;
}

std::vector<LaneMove> Feed::unstored_positions() {
  std::vector<LaneMove> moves;
  if (options_.group.empty()) return moves;
  for (const auto& lane : lanes()) {
    if (lane->processed != lane->stored && !lane->releasing)
      moves.push_back({lane, lane->processed, false});
  }
  return moves;
}

// `done` runs under the lock.
void Feed::send_moves(std::vector<LaneMove> moves, const Done& done) {
  if (moves.empty()) return done(std::monostate{});
  wire::AckT ack{.group = options_.group};
  for (const LaneMove& move : moves) ack.moves.push_back(move.to_wire());
  ++moves_under_way_;
  connection_.call(std::move(ack),
                   locked<Result<wire::DoneT>>(
                       [this, moves = std::move(moves), done](const Result<wire::DoneT>& answer) {
                         --moves_under_way_;
                         for (const LaneMove& move : moves) {
                           poke(move.lane);
                           if (answer.error() == nullptr) move.confirm();
                           if (!move.release || move.lane->gone) continue;
                           // After a refusal the next Assignment says what is left. After other
                           // failures, try again.
                           if (answer.error() == nullptr) {
                             subscriptions_.at(move.lane->subscription).drop(*move.lane);
                             lanes_.reset();
                           } else if (answer.error()->code() != ErrorCode::evicted) {
                             move.lane->releasing = false;
                           }
                         }
                         if (const Error* error = answer.error()) return done(*error);
                         done(std::monostate{});
                       }));
}

void Feed::signal() {
  changed_.notify_all();
  signal_descriptor();
}

void Feed::signal_descriptor() {
  if (event_ && !std::exchange(signalled_, true)) ::eventfd_write(event_.get(), 1);
}

bool Feed::wait(std::unique_lock<std::mutex>& lock, Instant deadline) {
  return changed_.wait_until(lock, deadline) == std::cv_status::no_timeout;
}

int Feed::descriptor() {
  if (!event_) {
    event_ = Descriptor{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (!event_)
      throw make_error(ErrorCode::io_error, "cannot make an eventfd: {}", errno_text(errno));
    signal();
  }
  return event_.get();
}

void Feed::quiet() {
  eventfd_t count = 0;
  if (std::exchange(signalled_, false)) ::eventfd_read(event_.get(), &count);
}

}  // namespace runnel::consumer
