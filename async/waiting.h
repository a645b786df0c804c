#pragma once

#include <boost/intrusive/list.hpp>

#include "async/coroutine.h"

// How coroutines wait for each other. They all run on one loop's thread, so nothing here locks.
namespace runnel::async {

/// A list that does not own its members. A member leaves it by being destroyed, so the two may end
/// in either order.
using Link =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
template <class Member>
using LinkedList = boost::intrusive::list<Member, boost::intrusive::constant_time_size<false>>;

/// One coroutine's sleep, which others can end. The sleeper resumes in a later task of the loop,
/// never inside the call that wakes it.
class Waiter {
 public:
  class [[nodiscard]] Sleep {
   public:
    Sleep(Waiter& waiter, Instant deadline) : waiter_{&waiter}, deadline_{deadline} {}
    [[nodiscard]] bool await_ready() const { return waiter_->cancelled_; }
    template <class Promise>
    void await_suspend(std::coroutine_handle<Promise> sleeper) {
      waiter_->begin_sleep(*sleeper.promise().loop, sleeper, deadline_);
    }
    void await_resume() const {}

   private:
    Waiter* waiter_;
    Instant deadline_;
  };

  Waiter() = default;
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter() = default;

  Sleep sleep_until(Instant deadline) { return {*this, deadline}; }
  Async<> sleep_for(Duration time);
  /// Does nothing if nobody sleeps.
  void wake();
  /// Nobody wants the result any more. Every later sleep ends at once too.
  void cancel() {
    cancelled_ = true;
    wake();
  }
  [[nodiscard]] bool cancelled() const { return cancelled_; }

 private:
  void begin_sleep(EventLoop& loop, std::coroutine_handle<> sleeper, Instant deadline);
  void set_timer();
  void on_timer();

  EventLoop* loop_ = nullptr;
  std::coroutine_handle<> sleeper_;
  Instant deadline_;
  std::unique_ptr<Timer> timer_;
  Instant timer_due_ = Instant::max();
  bool cancelled_ = false;
};

/// A coroutine's time on the thread. Work that may go on for long without a wait gives way when
/// its turn is over, so that the others are served in between.
class Turn {
 public:
  explicit Turn(EventLoop& loop) : loop_{loop} { begin(); }

  void begin() { end_ = loop_.now() + length; }
  [[nodiscard]] bool is_over() const { return loop_.now() >= end_; }
  /// Lets all that is ready run, and begins the next turn.
  Async<> give_way();

 private:
  static constexpr std::chrono::milliseconds length{2};

  EventLoop& loop_;
  Instant end_;
};

/// A condition variable. Those who wait are woken in their order.
class WaitList {
 public:
  /// Keeps the waiter in the list until it is notified, or the ticket ends. One waiter may be in
  /// several lists.
  class Ticket : public Link {
   public:
    Ticket(WaitList& list, Waiter& waiter) : waiter_{waiter} { list.tickets_.push_back(*this); }
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket() = default;

   private:
    friend class WaitList;
    Waiter& waiter_;
  };

  Async<> wait();
  /// Waits until the list is notified, the deadline comes, or `waiter` is woken in another way.
  Async<> wait(Waiter& waiter, Instant deadline);
  void notify_one();
  void notify_all();
  [[nodiscard]] bool empty() const { return tickets_.empty(); }

 private:
  LinkedList<Ticket> tickets_;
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
template <class T = void>
class Completion {
 public:
  void operator()(Result<T> result) const {
    state_->result = std::move(result);
    state_->waiting.notify_all();
  }
  void operator()() const { (*this)(Result<T>{}); }

  /// Throws if the result is an error.
  [[nodiscard]] Async<T> result() const { return await(state_); }

 private:
  struct State {
    std::optional<Result<T>> result;
    WaitList waiting;
  };

  static Async<T> await(std::shared_ptr<State> state) {
    while (!state->result) co_await state->waiting.wait();
    co_return or_throw(std::move(*state->result));
  }

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

/// Owns coroutines that run by themselves, and that an orderly stop waits for.
class TaskGroup {
 public:
  explicit TaskGroup(EventLoop& loop) : loop_{loop} {}
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;
  /// Destroys the tasks that have not ended. That is safe only if the loop will run nothing more,
  /// and while all that the tasks refer to still exists.
  ~TaskGroup();

  /// Is given what the task threw, or null. It may destroy the group.
  using Ended = std::function<void(std::exception_ptr failure)>;
  /// Runs the task at once, up to its first wait. Without `ended`, what it throws is logged.
  void spawn(Async<> task, Ended ended = {});
  Async<> join();

 private:
  struct Root;
  struct Running : Link {
    std::coroutine_handle<> frame;
  };

  static Root run(TaskGroup& group, Async<> task, Ended ended);

  EventLoop& loop_;
  LinkedList<Running> running_;
  WaitList all_ended_;
};

/// For another thread than the loop's. Runs `task` on the loop, waits for it, and throws what it
/// threw.
void run_and_wait(EventLoop& loop, Async<> task);

}  // namespace runnel::async
