#pragma once

#include <runnel/error.h>

#include <concepts>
#include <functional>
#include <memory>

namespace runnel::pubsub {

template <class T>
class Subscriber {
 public:
  virtual ~Subscriber() = default;
  virtual void on_event(const T& item) = 0;
  /// Runs once, inside the broker's shutdown(), after the last item.
  virtual void on_shutdown() {}
};

/// Dropping it leaves the subscriber subscribed. It may outlive its broker.
class Subscription {
 public:
  Subscription() = default;
  explicit Subscription(std::function<void()> end) : end_{std::move(end)} {}

  /// The subscriber gets nothing more, not even what is queued. It waits for calls that are under
  /// way, except from inside on_event.
  void end() const {
    if (end_) end_();
  }

 private:
  std::function<void()> end_;
};

/// Gets what a subscriber threw, on the subscriber's thread. If it returns, the item counts as
/// handled.
using ErrorHandler = std::function<void(const std::exception_ptr&)>;

/// Any thread may call it, and so may its subscribers, but they must not destroy it.
template <class T>
class Broker {
 public:
  Broker() = default;
  Broker(const Broker&) = delete;
  Broker& operator=(const Broker&) = delete;
  /// Shuts down. It can only log a failure, so call shutdown() to learn of one.
  virtual ~Broker() = default;

  /// Waits while the queue is full. Throws `closed` once shutdown() has been called.
  virtual void publish(T item) = 0;

  /// The subscriber gets every item that is published after this call.
  virtual Subscription subscribe(std::shared_ptr<Subscriber<T>> subscriber) = 0;
  /// The subscriber must live until shutdown, or until its subscription has ended.
  Subscription subscribe(Subscriber<T>& subscriber) {
    return subscribe(std::shared_ptr<Subscriber<T>>{std::shared_ptr<void>{}, &subscriber});
  }
  template <std::invocable<const T&> Function>
  Subscription subscribe(Function function) {
    struct Caller final : Subscriber<T> {
      explicit Caller(Function target) : call{std::move(target)} {}
      void on_event(const T& item) override { call(item); }
      Function call;
    };
    return subscribe(std::make_shared<Caller>(std::move(function)));
  }

  /// Refuses new items, and waits until every published one has reached every subscriber. Then it
  /// throws the first exception that a subscriber threw and no handler took. From inside on_event
  /// it only refuses new items.
  virtual void shutdown() = 0;
};

}  // namespace runnel::pubsub
