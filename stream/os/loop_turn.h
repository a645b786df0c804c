#pragma once

#include <mutex>
#include <optional>

namespace runnel {

/// On a loop's own thread: the lock that keeps it apart from threads that are lent to it.
inline thread_local std::mutex* own_loop_turn = nullptr;

/// Wraps a handler that Asio calls once, so that it runs and is destroyed under that lock.
template <class Handler>
auto in_turn(Handler handler) {
  return [once = std::optional{std::move(handler)}](auto... results) mutable {
    const std::lock_guard turn{*own_loop_turn};
    once.value()(std::move(results)...);
    once.reset();
  };
}

}  // namespace runnel
