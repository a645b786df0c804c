#pragma once

#include <runnel/pubsub/broker.h>

#include <condition_variable>
#include <deque>
#include <thread>
#include <vector>

// What the typed brokers share, with the item's type left out. Use them rather than this.
namespace runnel::pubsub::detail {

using Item = std::shared_ptr<const void>;

struct Receiver {
  std::function<void(const void*)> on_event;
  std::function<void()> on_shutdown;
};

template <class T>
Receiver receiver_of(const std::shared_ptr<Subscriber<T>>& subscriber) {
  if (!subscriber) throw Error{ErrorCode::invalid_argument, "the subscriber is null"};
  return {[subscriber](const void* item) { subscriber->on_event(*static_cast<const T*>(item)); },
          [subscriber] { subscriber->on_shutdown(); }};
}

class Dispatcher : public std::enable_shared_from_this<Dispatcher> {
 public:
  /// With no threads, publishers take turns to deliver.
  Dispatcher(std::size_t threads, std::size_t capacity, ErrorHandler on_error);

  /// With no threads, returns whether the item reached any subscriber.
  bool publish(Item item);
  Subscription subscribe(Receiver receiver);
  void shutdown();
  /// For a destructor: shuts down, and logs what that throws.
  void dispose() noexcept;

  /// Runs `call` as it would a subscriber. Returns false if it threw and no handler took that.
  bool guard(const std::function<void()>& call);
  [[nodiscard]] bool has_failed() const;
  [[nodiscard]] std::size_t subscribers() const;

 private:
  struct Addressee {
    /// Null once the subscription has ended.
    std::shared_ptr<const Receiver> receiver;
    std::size_t running = 0;
  };
  using Audience = std::vector<std::shared_ptr<Addressee>>;
  struct Delivery {
    Item item;
    std::shared_ptr<const Audience> audience;
  };
  enum class Stage : std::uint8_t { open, draining, finishing, finished };
  using Lock = std::unique_lock<std::mutex>;

  void work();
  bool deliver_next(Lock& lock);
  bool call(Lock& lock, Addressee& addressee, const void* item);
  void end(Addressee& addressee);
  void finish(Lock& lock);
  bool wait(Lock& lock, const std::function<bool()>& until);

  const std::size_t capacity_;
  const ErrorHandler on_error_;
  const bool synchronous_;

  mutable std::mutex mutex_;
  std::condition_variable queued_;
  std::condition_variable progress_;
  std::shared_ptr<const Audience> audience_ = std::make_shared<Audience>();
  std::deque<Delivery> queue_;
  std::size_t delivering_ = 0;
  Stage stage_ = Stage::open;
  std::exception_ptr failure_;
  bool failed_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace runnel::pubsub::detail
