#include <iostream>

#include "tests/sim/scenario.h"

// usage: runnel-sim FIRST_SEED COUNT [SECONDS]. It stops at the count or the time, or at a failure.
int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: runnel-sim FIRST_SEED COUNT [SECONDS]\n";
    return 2;
  }
  const std::uint64_t first = std::stoull(argv[1]);
  const std::uint64_t count = std::stoull(argv[2]);
  const auto deadline = runnel::deadline_after(argc > 3 ? std::chrono::seconds{std::stol(argv[3])}
                                                        : runnel::Duration::max());
  std::uint64_t seed = first;
  try {
    for (; seed - first < count && std::chrono::steady_clock::now() < deadline; ++seed)
      runnel::sim::run_scenario(seed);
  } catch (const std::exception& failure) {
    std::cout << "seed " << seed << " failed: " << failure.what() << "\nreplay: RUNNEL_SIM_LOG=1 "
              << argv[0] << ' ' << seed << " 1\n";
    return 1;
  }
  std::cout << seed - first << " seeds passed, from " << first << '\n';
}
