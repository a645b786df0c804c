#include <iostream>
#include <map>
#include <regex>

#include "stream/base/rare_path.h"
#include "stream/io/event_loop.h"
#include "tests/sim/scenario.h"

namespace {

constexpr std::string_view usage = R"(usage: runnel-sim [OPTION...] FIRST_SEED COUNT [SECONDS]
It stops at the count or the time, or at a failure.
  --keep-going   go on after a failure
  --until REGEX  go on until a failure whose message has that
  --rare-paths   print how often each rare path ran, and fail if one never did
)";

bool report_rare_paths() {
  std::map<std::string_view, std::uint64_t> runs;
  for (const auto* path = runnel::RarePath::first; path != nullptr; path = path->next)
    runs[path->name] = path->runs;
  for (const auto& [name, count] : runs)
    std::cout << (count == 0 ? "never reached" : std::to_string(count)) << '\t' << name << '\n';
  return std::ranges::all_of(runs, [](const auto& entry) { return entry.second > 0; });
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::string> words(argv + 1, argv + argc);
  const bool keep_going = std::erase(words, "--keep-going") > 0;
  const bool rare_paths = std::erase(words, "--rare-paths") > 0;
  std::optional<std::regex> awaited;
  if (words.size() > 2 && words[0] == "--until") {
    awaited.emplace(words[1]);
    words.erase(words.begin(), words.begin() + 2);
  }
  if (words.size() < 2 || words[0].starts_with('-')) {
    std::cerr << usage;
    return 2;
  }
  const std::uint64_t first = std::stoull(words[0]);
  const std::uint64_t count = std::stoull(words[1]);
  const auto deadline = runnel::deadline_after(
      words.size() > 2 ? std::chrono::seconds{std::stol(words[2])} : runnel::Duration::max());
  std::uint64_t seed = first;
  std::uint64_t failures = 0;
  for (; seed - first < count && std::chrono::steady_clock::now() < deadline; ++seed) {
    try {
      runnel::sim::run_scenario(seed);
    } catch (const std::exception& failure) {
      std::cout << "seed " << seed << " failed: " << failure.what() << '\n' << std::flush;
      ++failures;
      if (keep_going || (awaited && !std::regex_search(failure.what(), *awaited))) continue;
      std::cout << "replay: RUNNEL_SIM_LOG=1 " << argv[0] << ' ' << seed << " 1\n";
      ++seed;
      break;
    }
  }
  const bool reached_all = !rare_paths || report_rare_paths();
  std::cout << seed - first - failures << " seeds passed, from " << first << '\n';
  return failures == 0 && reached_all ? 0 : 1;
}
