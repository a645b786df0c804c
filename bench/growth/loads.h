#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

#include "bench/growth/server.h"

namespace runnel::bench {

using Clock = std::chrono::steady_clock;

inline double milliseconds_of(const std::function<void()>& work) {
  const Clock::time_point start = Clock::now();
  work();
  return std::chrono::duration<double, std::milli>{Clock::now() - start}.count();
}

inline double median_of(std::size_t runs, const std::function<double(std::size_t)>& measure) {
  std::vector<double> results(runs);
  for (std::size_t run = 0; run < runs; ++run) results[run] = measure(run);
  std::ranges::sort(results);
  return results[runs / 2];
}

// Each puts a load on a new broker, and prints what it cost.

void measure_connections(Server& server);
void measure_topics(Server& server);
void measure_history(Server& server);
void measure_udp_burst(Server& server);

void measure_delayed_items(Server& server);
void measure_many_queues(Server& server);

void measure_small_commits(Server& server);
void measure_small_files(Server& server);
void measure_compaction(Server& server);

void measure_long_polls(Server& server);
void measure_event_streams(Server& server);
void measure_waiting_takes(Server& server);
void measure_fan_out(Server& server);
void measure_large_requests(Server& server);
void measure_connection_limit(Server& server);

}  // namespace runnel::bench
