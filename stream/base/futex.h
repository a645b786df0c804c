#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <span>

// Waiting for a word of memory to change, which another process may do.
namespace runnel {

using Futex = std::atomic<std::uint32_t>;

struct WatchedFutex {
  const Futex* word = nullptr;
  std::uint32_t seen = 0;
};

void wake_all(const Futex& word);
/// Sleeps until any of the words is woken or differs, or the deadline comes. It may end sooner.
/// Before Linux 5.16 it watches only the first, and it never watches more than 128.
void sleep_on(std::span<const WatchedFutex> words, std::chrono::steady_clock::time_point deadline);
/// The same, but it keeps its core.
void spin_on(std::span<const WatchedFutex> words, std::chrono::steady_clock::time_point deadline);

}  // namespace runnel
