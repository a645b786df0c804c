#pragma once

#include <runnel/client_options.h>

#include <future>

#include "stream/io/event_loop.h"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming)
}

namespace runnel {

/// The real EventLoop: Boost.Asio on a thread of its own. That thread also submits and reaps all
/// io_uring requests, because the kernel cancels the requests of a thread that exits.
class LoopThread : public EventLoop {
 public:
  static std::unique_ptr<LoopThread> start(IoBackend backend);

  /// Waits for file operations under way and ends the thread. No task or callback runs afterwards.
  virtual void stop() = 0;
  /// For the code beside this that makes sockets of its own.
  virtual boost::asio::io_context& context() = 0;
  /// Runs `task` on the loop each time the eventfd is signalled.
  virtual void watch_eventfd(int fd, Task task) = 0;
  /// For what a lent thread must not do. Runs `task` now, or soon if this is such a thread.
  virtual void on_own_thread(Task task) = 0;
  /// If this thread is lent for a sync, it will run `work` outside the loop and then `done` in it.
  /// Otherwise this returns false.
  virtual bool sync_on_lent_thread(const Task& work, const Task& done) = 0;

  /// Runs `start(done)` on the loop. The future gets the Result<T> that `done` is called with.
  template <class T, class Start>
  std::future<Result<T>> begin(Start start) {
    const auto promise = std::make_shared<std::promise<Result<T>>>();
    auto future = promise->get_future();
    post([start = std::move(start), promise]() mutable {
      try {
        start([promise](Result<T> result) { promise->set_value(std::move(result)); });
      } catch (const Error& error) {
        promise->set_value(tl::unexpected{error});
      }
    });
    return future;
  }

  template <class T, class Start>
  T await(Start start, Instant deadline = Instant::max()) {
    return result_by(begin<T>(std::move(start)), deadline);
  }

  /// Throws timed_out at the deadline. The work then goes on, so it must own all that it uses.
  template <class T>
  static T result_by(std::future<Result<T>> future, Instant deadline) {
    if (deadline != Instant::max() && future.wait_until(deadline) != std::future_status::ready)
      throw past_the_deadline();
    return or_throw(future.get());
  }

  /// Runs `task` on the loop, waits for it, and throws what it threw.
  void run(const Task& task) {
    await<void>([&task](const auto& done) {
      task();
      done({});
    });
  }
};

}  // namespace runnel
