#pragma once

#include <runnel/pubsub/dispatcher.h>

#include <algorithm>

namespace runnel::pubsub {

struct DispatchOptions {
  /// How many items may wait for delivery.
  std::size_t capacity = 1024;
  /// For AsyncUnorderedDispatchBroker.
  std::size_t threads = std::max(2U, std::thread::hardware_concurrency());
  ErrorHandler on_error{};
};

namespace detail {

template <class T>
class LocalBroker : public Broker<T> {
 public:
  ~LocalBroker() override { dispatcher_->dispose(); }

  void publish(T item) final { dispatcher_->publish(std::make_shared<const T>(std::move(item))); }
  using Broker<T>::subscribe;
  Subscription subscribe(std::shared_ptr<Subscriber<T>> subscriber) final {
    return dispatcher_->subscribe(receiver_of(subscriber));
  }
  void shutdown() final { dispatcher_->shutdown(); }

 protected:
  LocalBroker(std::size_t threads, const DispatchOptions& options)
      : dispatcher_{std::make_shared<Dispatcher>(threads, options.capacity, options.on_error)} {}

 private:
  std::shared_ptr<Dispatcher> dispatcher_;
};

}  // namespace detail

/// publish() delivers on the caller's thread, and returns once all subscribers have finished.
/// Publishers take turns, so their items never interleave.
template <class T>
class SynchronousOrderedDispatchBroker final : public detail::LocalBroker<T> {
 public:
  explicit SynchronousOrderedDispatchBroker(const DispatchOptions& options = {})
      : detail::LocalBroker<T>{0, options} {}
};

/// One thread delivers, so all subscribers see one order.
template <class T>
class AsyncOrderedDispatchBroker final : public detail::LocalBroker<T> {
 public:
  explicit AsyncOrderedDispatchBroker(const DispatchOptions& options = {})
      : detail::LocalBroker<T>{1, options} {}
};

/// A pool of threads delivers, in no set order. One subscriber may be called by several at once.
template <class T>
class AsyncUnorderedDispatchBroker final : public detail::LocalBroker<T> {
 public:
  explicit AsyncUnorderedDispatchBroker(const DispatchOptions& options = {})
      : detail::LocalBroker<T>{std::max<std::size_t>(options.threads, 1), options} {}
};

}  // namespace runnel::pubsub
