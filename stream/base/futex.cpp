#include "stream/base/futex.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

namespace runnel {

void wake_all(const Futex& word) { ::syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX); }

void sleep_on(std::span<const WatchedFutex> words, std::chrono::steady_clock::time_point deadline) {
  const std::int64_t ns = deadline.time_since_epoch().count();
  const timespec until{.tv_sec = ns / 1'000'000'000, .tv_nsec = ns % 1'000'000'000};
  if (words.size() > 1) {
    std::array<futex_waitv, FUTEX_WAITV_MAX> all;  // NOLINT(*-member-init): few are used.
    const std::size_t count = std::min(words.size(), all.size());
    for (std::size_t index = 0; index < count; ++index) {
      all.at(index) = {.val = words[index].seen,
                       .uaddr = reinterpret_cast<std::uintptr_t>(words[index].word),
                       .flags = FUTEX_32};
    }
    if (::syscall(SYS_futex_waitv, all.data(), count, 0, &until, CLOCK_MONOTONIC) >= 0 ||
        errno == EAGAIN || errno == ETIMEDOUT || errno == EINTR)
      return;
  }
  ::syscall(SYS_futex, words[0].word, FUTEX_WAIT_BITSET, words[0].seen, &until, nullptr,
            FUTEX_BITSET_MATCH_ANY);
}

void spin_on(std::span<const WatchedFutex> words, std::chrono::steady_clock::time_point deadline) {
  const auto is_unchanged = [](const WatchedFutex& watched) {
    return watched.word->load(std::memory_order_relaxed) == watched.seen;
  };
  for (unsigned turn = 1; std::ranges::all_of(words, is_unchanged); ++turn) {
    if (turn % 1024 == 0 && std::chrono::steady_clock::now() >= deadline) return;
  }
}

}  // namespace runnel
