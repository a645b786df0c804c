#include "async/waiting.h"

#include <future>

#include "stream/base/logging.h"

namespace runnel::async {
namespace {

struct NextTask : std::suspend_always {
  template <class Promise>
  void await_suspend(std::coroutine_handle<Promise> caller) {
    caller.promise().loop->post([caller] { caller.resume(); });
  }
};

NextTask next_task() { return {}; }

void log_failure(const std::exception_ptr& failure) {
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    log(LogLevel::error, "a task of the gateway failed: {}", escape(error.what()));
  }
}

}  // namespace

Async<> Waiter::sleep_for(Duration time) {
  const EventLoop& loop = co_await this_loop();
  co_await sleep_until(loop.deadline_after(time));
}

void Waiter::begin_sleep(EventLoop& loop, std::coroutine_handle<> sleeper, Instant deadline) {
  wake();
  loop_ = &loop;
  sleeper_ = sleeper;
  deadline_ = deadline;
  set_timer();
}

// Most sleeps are ended early. The timer then stays set, and serves the next sleep too unless it
// would come too late for that one.
void Waiter::set_timer() {
  if (deadline_ >= timer_due_) return;
  if (!timer_) timer_ = loop_->make_timer([this] { on_timer(); });
  timer_due_ = deadline_;
  timer_->set(timer_due_);
}

void Waiter::on_timer() {
  timer_due_ = Instant::max();
  if (deadline_ <= loop_->now()) {
    wake();
  } else if (sleeper_) {
    set_timer();
  }
}

void Waiter::wake() {
  if (sleeper_) loop_->post([sleeper = std::exchange(sleeper_, nullptr)] { sleeper.resume(); });
}

Async<> Turn::give_way() {
  co_await next_task();
  begin();
}

Async<> WaitList::wait() {
  Waiter waiter;
  Ticket ticket{*this, waiter};  // NOLINT(misc-const-correctness): the list changes it.
  co_await waiter.sleep_until(Instant::max());
}

Async<> WaitList::wait(Waiter& waiter, Instant deadline) {
  Ticket ticket{*this, waiter};  // NOLINT(misc-const-correctness): the list changes it.
  co_await waiter.sleep_until(deadline);
}

void WaitList::notify_one() {
  if (tickets_.empty()) return;
  Waiter& first = tickets_.front().waiter_;
  tickets_.pop_front();
  first.wake();
}

void WaitList::notify_all() {
  while (!tickets_.empty()) notify_one();
}

// The lock passes straight to the next in line, so that no newcomer overtakes it.
void Mutex::Unlock::operator()(Mutex* mutex) const {
  mutex->held_ = !mutex->waiting_.empty();
  mutex->waiting_.notify_one();
}

Async<Mutex::Lock> Mutex::lock() {
  if (std::exchange(held_, true)) co_await waiting_.wait();
  co_return Lock{this};
}

/// The outermost coroutine of a task. It starts at once, and frees itself at its end.
struct TaskGroup::Root {
  struct promise_type : OnLoop {  // NOLINT(readability-identifier-naming)
    promise_type(TaskGroup& owner, const Async<>& /*task*/, const Ended& when_ended)
        : OnLoop{&owner.loop_}, group{owner}, ended{when_ended} {}

    Root get_return_object() {
      running.frame = std::coroutine_handle<promise_type>::from_promise(*this);
      group.running_.push_back(running);
      return {};
    }
    // The compiler calls these two through the promise.
    // NOLINTBEGIN(readability-convert-member-functions-to-static)
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    // NOLINTEND(readability-convert-member-functions-to-static)
    void return_void() { end(nullptr); }
    void unhandled_exception() { end(std::current_exception()); }

    void end(const std::exception_ptr& failure) {
      running.unlink();
      if (group.running_.empty()) group.all_ended_.notify_all();
      ended(failure);
    }

    TaskGroup& group;
    const Ended& ended;
    Running running;
  };
};

// NOLINTNEXTLINE(performance-unnecessary-value-param): the frame must own `ended`.
TaskGroup::Root TaskGroup::run(TaskGroup& /*group*/, Async<> task, [[maybe_unused]] Ended ended) {
  co_await std::move(task);
}

TaskGroup::~TaskGroup() {
  while (!running_.empty()) running_.back().frame.destroy();
}

void TaskGroup::spawn(Async<> task, Ended ended) {
  if (!ended) ended = log_failure;
  run(*this, std::move(task), std::move(ended));
}

Async<> TaskGroup::join() {
  while (!running_.empty()) co_await all_ended_.wait();
}

void run_and_wait(EventLoop& loop, Async<> task) {
  TaskGroup group{loop};
  const auto outcome = std::make_shared<std::promise<std::exception_ptr>>();
  std::future<std::exception_ptr> awaited = outcome->get_future();
  // The caller wakes a turn later, when the loop's thread no longer shares the exception with it.
  const auto ended = [&loop, outcome](const std::exception_ptr& failure) {
    loop.post([outcome, kept = failure]() mutable { outcome->set_value(std::move(kept)); });
  };
  loop.post([&group, &task, ended] { group.spawn(std::move(task), ended); });
  if (const std::exception_ptr failure = awaited.get()) std::rethrow_exception(failure);
}

}  // namespace runnel::async
