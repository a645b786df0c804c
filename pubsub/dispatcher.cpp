#include <runnel/pubsub/dispatcher.h>

#include "pubsub/wait_graph.h"
#include "stream/base/errors.h"
#include "stream/base/logging.h"

namespace runnel::pubsub::detail {
namespace {

// For items whose publisher cannot be made to wait.
constexpr std::size_t overflow_items = 1'000'000;

std::string describe(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    return escape(error.what());
  } catch (...) {
    return "an exception of an unknown type";
  }
}

}  // namespace

Dispatcher::Dispatcher(std::size_t threads, std::size_t capacity, ErrorHandler on_error)
    : capacity_{capacity}, on_error_{std::move(on_error)}, synchronous_{threads == 0} {
  if (capacity == 0) throw Error{ErrorCode::invalid_argument, "the queue must hold an item"};
  try {
    while (threads_.size() < threads) threads_.emplace_back([this] { work(); });
  } catch (const std::system_error& error) {
    shutdown();
    throw make_error(ErrorCode::io_error, "cannot start a thread: {}", error.what());
  }
}

// Returns false, at once, if the wait could never end.
bool Dispatcher::wait(Lock& lock, const std::function<bool()>& until) {
  if (until()) return true;
  const Waiting waiting{this};
  if (waiting.would_deadlock()) return false;
  progress_.wait(lock, until);
  return true;
}

bool Dispatcher::publish(Item item) {
  Lock lock{mutex_};
  const bool has_turn = wait(lock, [this] {
    return stage_ != Stage::open || (synchronous_ ? delivering_ == 0 : queue_.size() < capacity_);
  });
  if (stage_ != Stage::open) throw Error{ErrorCode::closed, "the broker is shut down"};
  if (!has_turn && queue_.size() >= capacity_ && queue_.size() - capacity_ >= overflow_items) {
    throw make_error(ErrorCode::limit_exceeded,
                     "subscribers have published {} items more than the queue holds",
                     overflow_items);
  }
  queue_.push_back({std::move(item), audience_});
  if (synchronous_ && has_turn) {
    const bool reached = deliver_next(lock);
    while (!queue_.empty()) deliver_next(lock);
    return reached;
  }
  lock.unlock();
  queued_.notify_one();
  return true;
}

void Dispatcher::work() {
  Lock lock{mutex_};
  while (true) {
    queued_.wait(lock, [this] { return !queue_.empty() || stage_ != Stage::open; });
    if (queue_.empty()) return;
    deliver_next(lock);
  }
}

bool Dispatcher::deliver_next(Lock& lock) {
  Delivery delivery = std::move(queue_.front());
  queue_.pop_front();
  ++delivering_;
  if (!synchronous_) progress_.notify_all();
  const Inside inside{this};
  bool reached = false;
  for (const auto& addressee : *delivery.audience)
    reached |= call(lock, *addressee, delivery.item.get());
  // The item's destructor is the user's code too.
  lock.unlock();
  delivery = {};
  lock.lock();
  if (--delivering_ == 0 && queue_.empty()) progress_.notify_all();
  return reached;
}

// With no item, it calls on_shutdown.
bool Dispatcher::call(Lock& lock, Addressee& addressee, const void* item) {
  std::shared_ptr<const Receiver> receiver = addressee.receiver;
  if (!receiver) return false;
  ++addressee.running;
  lock.unlock();
  guard([&] { item != nullptr ? receiver->on_event(item) : receiver->on_shutdown(); });
  receiver.reset();
  lock.lock();
  if (--addressee.running == 0 && !addressee.receiver) progress_.notify_all();
  return true;
}

bool Dispatcher::guard(const std::function<void()>& call) {
  try {
    try {
      call();
    } catch (...) {
      if (!on_error_) throw;
      on_error_(std::current_exception());
    }
    return true;
  } catch (...) {
    const Lock lock{mutex_};
    if (std::exchange(failed_, true)) return false;
    failure_ = std::current_exception();
    log(LogLevel::error, "a subscriber failed: {}", describe(failure_));
    return false;
  }
}

Subscription Dispatcher::subscribe(Receiver receiver) {
  const auto addressee =
      std::make_shared<Addressee>(Addressee{std::make_shared<Receiver>(std::move(receiver))});
  const Lock lock{mutex_};
  if (stage_ != Stage::open) throw Error{ErrorCode::closed, "the broker is shut down"};
  auto audience = std::make_shared<Audience>(*audience_);
  audience->push_back(addressee);
  audience_ = std::move(audience);
  return Subscription{[owner = weak_from_this(), weak = std::weak_ptr{addressee}] {
    const auto self = owner.lock();
    if (const auto subscribed = weak.lock(); self && subscribed) self->end(*subscribed);
  }};
}

void Dispatcher::end(Addressee& addressee) {
  std::shared_ptr<const Receiver> dropped_without_the_lock;
  Lock lock{mutex_};
  dropped_without_the_lock = std::exchange(addressee.receiver, nullptr);
  auto audience = std::make_shared<Audience>(*audience_);
  std::erase_if(*audience, [&](const auto& other) { return other.get() == &addressee; });
  audience_ = std::move(audience);
  wait(lock, [&] { return addressee.running == 0; });
}

void Dispatcher::shutdown() {
  Lock lock{mutex_};
  stage_ = std::max(stage_, Stage::draining);
  queued_.notify_all();
  progress_.notify_all();
  if (!wait(lock,
            [this] { return queue_.empty() && delivering_ == 0 && stage_ != Stage::finishing; })) {
    return;
  }
  if (stage_ == Stage::draining) finish(lock);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Dispatcher::finish(Lock& lock) {
  stage_ = Stage::finishing;
  const Inside inside{this};
  const std::shared_ptr<const Audience> audience = audience_;
  for (const auto& addressee : *audience) call(lock, *addressee, nullptr);
  lock.unlock();
  threads_.clear();
  for (const auto& addressee : *audience) end(*addressee);
  lock.lock();
  stage_ = Stage::finished;
  progress_.notify_all();
}

void Dispatcher::dispose() noexcept {
  try {
    shutdown();
  } catch (...) {
    log(LogLevel::error, "a broker did not shut down cleanly: {}",
        describe(std::current_exception()));
  }
}

bool Dispatcher::has_failed() const {
  const Lock lock{mutex_};
  return failed_;
}

std::size_t Dispatcher::subscribers() const {
  const Lock lock{mutex_};
  return audience_->size();
}

}  // namespace runnel::pubsub::detail
