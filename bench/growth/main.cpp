// Measures how the broker's memory, start-up and idle cost grow with its load.
#include <fmt/format.h>
#include <sys/resource.h>

#include <iostream>
#include <map>

#include "bench/growth/loads.h"

int main(int argc, char** argv) try {
  using namespace runnel::bench;
  const std::map<std::string_view, void (*)(Server&)> loads{
      {"connections", measure_connections},
      {"topics", measure_topics},
      {"history", measure_history},
      {"queue-delays", measure_delayed_items},
      {"queue-names", measure_many_queues},
      {"rewrite-commits", measure_small_commits},
      {"rewrite-files", measure_small_files},
      {"rewrite-keys", measure_compaction},
      {"udp", measure_udp_burst},
      {"http-polls", measure_long_polls},
      {"http-streams", measure_event_streams},
      {"http-takes", measure_waiting_takes},
      {"http-fan-out", measure_fan_out},
      {"http-large", measure_large_requests},
      {"http-limit", measure_connection_limit}};
  const auto is_chosen = [&](std::string_view name) {
    return argc < 3 || name.starts_with(argv[2]);
  };
  std::vector<std::string_view> names;
  names.reserve(loads.size());
  for (const auto& [name, measure] : loads) names.push_back(name);
  if (argc < 2 || std::ranges::none_of(names, is_chosen)) {
    throw std::runtime_error{
        fmt::format("usage: runnel-growth BROKER_SERVER [LOAD]\nLOAD is the start of any of: {}",
                    fmt::join(names, ", "))};
  }
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  std::cout << std::unitbuf;
  for (const auto& [name, measure] : loads) {
    if (!is_chosen(name)) continue;
    Server server{argv[1]};
    measure(server);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
