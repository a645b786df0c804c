#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/awaitable.hpp>
#include <boost/asio/steady_timer.hpp>
#include <list>

#include "stream/io/event_loop.h"

// How coroutines wait for each other. They all run on one loop's thread, so nothing here locks.
//
// GCC 12 miscompiles a temporary that is brace-initialised, or a lambda that captures by value,
// inside a co_await expression. Give such a value a name first.
#ifndef __clang__
// In a unity build, GCC 12 gives this warning for every coroutine that has a lambda.
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif

namespace runnel {

template <class T = void>
using Async = boost::asio::awaitable<T>;

}  // namespace runnel

namespace runnel::async {

inline Instant now() { return std::chrono::steady_clock::now(); }

/// One coroutine's sleep, which others can end.
class Waiter {
 public:
  explicit Waiter(const boost::asio::any_io_executor& executor) : timer_{executor} {}

  Async<> sleep_until(Instant deadline);
  void wake() { timer_.cancel(); }
  /// Nobody wants the result any more. Every later sleep ends at once too.
  void cancel() {
    cancelled_ = true;
    wake();
  }
  [[nodiscard]] bool cancelled() const { return cancelled_; }

 private:
  boost::asio::steady_timer timer_;
  bool cancelled_ = false;
};

/// A coroutine's time on the thread. Work that may go on for long without a wait gives way when
/// that is over, so that the others are served in between.
class Turn {
 public:
  [[nodiscard]] bool is_over() const { return now() >= end_; }
  /// Lets all that is ready run, and begins the next turn.
  Async<> give_way();

 private:
  static constexpr std::chrono::milliseconds length{2};

  Instant end_ = now() + length;
};

/// A condition variable. Those who wait are woken in their order.
class WaitList {
  struct Place {
    Waiter* waiter;
    /// The list of the ticket's own that takes this place back.
    std::list<Place>* home;
  };

 public:
  /// For as long as it lives, the waiter is in the list. One waiter may be in several.
  class Ticket {
   public:
    Ticket(WaitList& list, Waiter& waiter)
        : list_{list}, place_{list.waiting_.insert(list.waiting_.end(), Place{&waiter, &home_})} {}
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket() {
      if (home_.empty()) list_.waiting_.erase(place_);
    }

   private:
    WaitList& list_;
    std::list<Place> home_;
    std::list<Place>::iterator place_;
  };

  Async<> wait();
  /// Until it is notified, the deadline comes, or `waiter` is woken in another way.
  Async<> wait(Waiter& waiter, Instant deadline);
  void notify_one();
  void notify_all();
  [[nodiscard]] bool empty() const { return waiting_.empty(); }

 private:
  std::list<Place> waiting_;
};

/// For work that must not interleave with its like, though it waits on the way.
class Mutex {
  struct Unlock {
    void operator()(Mutex* mutex) const;
  };

 public:
  using Lock = std::unique_ptr<Mutex, Unlock>;
  Async<Lock> lock();

 private:
  bool held_ = false;
  WaitList waiting_;
};

/// A callback whose result one coroutine awaits.
template <class T = std::monostate>
class Completion {
 public:
  void operator()(Result<T> result) const {
    state_->result = std::move(result);
    state_->waiting.notify_all();
  }
  void operator()() const {
    state_->result.emplace(T{});
    state_->waiting.notify_all();
  }

  /// Throws if the result is an error.
  [[nodiscard]] Async<T> result() const { return await(state_); }

 private:
  struct State {
    std::optional<Result<T>> result;
    WaitList waiting;
  };

  static Async<T> await(std::shared_ptr<State> state) {
    while (!state->result) co_await state->waiting.wait();
    co_return std::move(state->result->value());
  }

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

/// Coroutines that run by themselves, and that an orderly stop waits for.
class TaskGroup {
 public:
  explicit TaskGroup(boost::asio::any_io_executor executor) : executor_{std::move(executor)} {}

  /// What it throws is logged.
  void spawn(Async<> task);
  Async<> join();

 private:
  boost::asio::any_io_executor executor_;
  std::size_t running_ = 0;
  WaitList ended_;
};

}  // namespace runnel::async
