#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

#include "stream/io/event_loop.h"

// The coroutine type of the gateways. It depends on nothing but the EventLoop, so the simulation
// can run it, and can destroy a process's coroutines wherever they are suspended.
//
// GCC 12 miscompiles a temporary that is brace-initialised, or a lambda that captures by value,
// inside a co_await expression. Give such a value a name first.
#ifndef __clang__
// In a unity build, GCC 12 gives this warning for every coroutine that has a lambda.
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif

namespace runnel {
namespace async {

/// The part of a coroutine's promise that tells what it awaits which loop it runs on.
struct OnLoop {
  EventLoop* loop = nullptr;
};

template <class T>
struct Returned {
  void return_value(T result) { value.emplace(std::move(result)); }
  T take() { return std::move(value.value()); }
  std::optional<T> value;
};
template <>
struct Returned<void> {
  void return_void() {}
  void take() {}
};

/// `co_await this_loop()` gives the loop of the calling coroutine, and does not suspend it.
class LoopQuery : public std::suspend_always {
 public:
  template <class Promise>
  bool await_suspend(std::coroutine_handle<Promise> caller) {
    loop_ = caller.promise().loop;
    return false;
  }
  [[nodiscard]] EventLoop& await_resume() const { return *loop_; }

 private:
  EventLoop* loop_ = nullptr;
};
inline LoopQuery this_loop() { return {}; }

}  // namespace async

/// A coroutine that returns T or throws. It starts when it is awaited, or given to a TaskGroup.
/// Destroying it destroys its frame, and so those of the coroutines that it is awaiting.
template <class T = void>
class [[nodiscard]] Async {
 public:
  struct Promise;
  using promise_type = Promise;  // NOLINT(readability-identifier-naming)

  struct ResumeCaller : std::suspend_always {
    [[nodiscard]] std::coroutine_handle<> await_suspend(
        std::coroutine_handle<Promise> ended) const noexcept {
      return ended.promise().caller;
    }
  };

  struct Promise : async::OnLoop, async::Returned<T> {
    // Without a constructor, the compiler would try to fill the members from the arguments.
    Promise() : caller{std::noop_coroutine()} {}
    Async get_return_object() { return Async{std::coroutine_handle<Promise>::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void unhandled_exception() { failure = std::current_exception(); }

    std::coroutine_handle<> caller;
    std::exception_ptr failure;
  };

  class Awaiter : public std::suspend_always {
   public:
    explicit Awaiter(Async& callee) : callee_{&callee} {}

    // A callee that never waits returns here as a plain function does. If it resumed its caller
    // instead, a loop over such calls would overflow the stack of an unoptimised build.
    template <class CallerPromise>
    bool await_suspend(std::coroutine_handle<CallerPromise> caller) {
      const std::coroutine_handle<Promise> frame = callee_->frame_;
      frame.promise().loop = caller.promise().loop;
      frame.resume();
      if (frame.done()) return false;
      frame.promise().caller = caller;
      return true;
    }

    T await_resume() {
      const Async ended = std::move(*callee_);
      Promise& promise = ended.frame_.promise();
      if (promise.failure) std::rethrow_exception(promise.failure);
      return promise.take();
    }

   private:
    Async* callee_;
  };

  Async(Async&& other) noexcept : frame_{std::exchange(other.frame_, nullptr)} {}
  Async& operator=(Async&&) = delete;
  ~Async() {
    if (frame_) frame_.destroy();
  }

  Awaiter operator co_await() && { return Awaiter{*this}; }

 private:
  explicit Async(std::coroutine_handle<Promise> frame) : frame_{frame} {}

  std::coroutine_handle<Promise> frame_;
};

}  // namespace runnel
