#pragma once

#include <atomic>

#include "bench/workload.h"

// What each process of the benchmark does.
namespace runnel::bench {

using Clock = std::chrono::steady_clock;
inline constexpr std::uint32_t max_processes = 64;

/// What the processes tell each other, in shared memory.
struct Board {
  std::array<char, 64> address{};
  /// Empty for the store's own.
  std::array<char, 128> token{};
  std::atomic<std::uint32_t> ready;
  /// Set once everyone is ready.
  std::atomic<Clock::time_point> start;
  std::atomic<std::uint64_t> written;
  struct Reader {
    std::atomic<std::uint64_t> checked;
    Clock::time_point first_poll;
    Clock::time_point last_read;
  };
  std::array<Reader, max_processes> readers;
  Latencies latency{};
};

/// Until SIGUSR1.
void run_broker(const std::filesystem::path& directory, const Workload& workload, Board& board);
void run_writer(const Workload& workload, Board& board, std::uint32_t index);
void run_reader(const Workload& workload, Board& board, std::uint32_t index);

}  // namespace runnel::bench
