// Re-sorts Amazon review files into old.json and new.json, on each of the typed brokers.
#include <getopt.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <optional>
#include <thread>

#include "synthetic.h"
#include "trial.h"

namespace {

namespace fs = std::filesystem;

constexpr std::string_view usage = R"(usage: reviews [OPTION...] [FILE...]
Each FILE has a review on each line, as JSON, and may be gzipped.
  --out DIR       where old.json and new.json go (default: here)
  --cutoff TIME   the first unixReviewTime that is new (default: 1362268800)
  --broker KIND   sync, ordered or unordered (default: each in turn)
  --remote WHO    run old, new or both in another process, or none (default: none, then new)
  --generate N    how many synthetic reviews to make when no FILE is given (default: 1300000)
)";

struct Settings {
  Trial trial;
  std::vector<std::string> brokers{"sync", "ordered", "unordered"};
  std::vector<std::string> remotes{"none", "new"};
  std::uint64_t synthetic_reviews = 1'300'000;
  std::string served_side;
  bool help = false;
};

template <class Number>
Number parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end())
    throw std::invalid_argument{"'" + std::string{text} + "' is not a whole number"};
  return number;
}

std::vector<std::string> one_of(const std::vector<std::string>& choices, const std::string& text) {
  if (std::ranges::count(choices, text) == 0)
    throw std::invalid_argument{"'" + text + "' is not one of the choices"};
  return {text};
}

Settings parse(int argc, char** argv) {
  constexpr std::array<option, 8> options{{{"out", 1, nullptr, 'o'},
                                           {"cutoff", 1, nullptr, 'c'},
                                           {"broker", 1, nullptr, 'b'},
                                           {"remote", 1, nullptr, 'r'},
                                           {"generate", 1, nullptr, 'g'},
                                           {"serve", 1, nullptr, 's'},
                                           {"help", 0, nullptr, 'h'},
                                           {}}};
  Settings settings;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is no other thread yet.
  for (int key = 0; (key = getopt_long(argc, argv, "h", options.data(), nullptr)) != -1;) {
    if (key == 'o') settings.trial.out = optarg;
    if (key == 'c') settings.trial.cutoff = parse_number<std::int64_t>(optarg);
    if (key == 'b') settings.brokers = one_of(Settings{}.brokers, optarg);
    if (key == 'r') settings.remotes = one_of({"none", "old", "new", "both"}, optarg);
    if (key == 'g') settings.synthetic_reviews = parse_number<std::uint64_t>(optarg);
    if (key == 's') settings.served_side = optarg;
    if (key == 'h') settings.help = true;
    if (key == '?') throw std::invalid_argument{"wrong usage"};
  }
  settings.trial.files.assign(argv + optind, argv + argc);
  return settings;
}

/// Before anything is overwritten.
void check_inputs(const Settings& settings) {
  for (const std::string& file : settings.trial.files) {
    if (fs::is_regular_file(file) ? !std::ifstream{file} : !fs::exists(file))
      throw std::system_error{errno, std::generic_category(), file};
    if (!fs::is_regular_file(file)) throw std::runtime_error{file + ": not a regular file"};
    for (const char* output : {"old.json", "new.json"}) {
      if (std::error_code missing; fs::equivalent(file, settings.trial.out / output, missing))
        throw std::runtime_error{file + " would be overwritten: choose another --out"};
    }
  }
}

/// A temporary directory, which goes also when the program is interrupted.
class Scratch {
 public:
  explicit Scratch(const fs::path& parent) : path_{parent / "reviews-XXXXXX"} {
    if (::mkdtemp(path_.data()) == nullptr)
      throw std::system_error{errno, std::generic_category(), parent.native()};
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGINT);
    sigaddset(&stop, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stop, nullptr);
    std::thread{[stop, path = path_] {
      int signal = 0;
      sigwait(&stop, &signal);
      std::error_code ignored;
      fs::remove_all(path, ignored);
      std::_Exit(128 + signal);
    }}.detach();
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  [[nodiscard]] fs::path path() const { return path_; }

 private:
  std::string path_;
};

int compare(const Settings& settings) {
  check_inputs(settings);
  Trial trial = settings.trial;
  fs::create_directories(trial.out);
  const Scratch scratch{trial.out};
  trial.scratch = scratch.path() / "topics";
  if (trial.files.empty()) {
    std::cout << "No files were given, so these " << settings.synthetic_reviews
              << " reviews are synthetic.\n";
    trial.files = write_synthetic_reviews(scratch.path(), settings.synthetic_reviews);
  }
  std::cout << "broker     remote     reviews  seconds  against the first\n"
            << std::fixed << std::setprecision(2) << std::flush;
  std::optional<TrialResult> first;
  for (const std::string& remote : settings.remotes) {
    for (const std::string& broker : settings.brokers) {
      trial.remote = remote;
      trial.broker = broker;
      const TrialResult result = run_trial(trial, !first);
      first = first.value_or(result);
      std::cout << std::left << std::setw(11) << broker << std::setw(6) << remote << std::right
                << std::setw(12) << result.reviews << std::setw(9) << result.seconds
                << std::setw(19) << result.seconds / first->seconds << '\n'
                << std::flush;
    }
  }
  if (first->bad_lines == 0) return 0;
  std::cerr << "reviews: bad lines left out: " << first->bad_lines << '\n';
  return 1;
}

}  // namespace

int main(int argc, char** argv) try {
  const Settings settings = parse(argc, argv);
  if (settings.help) {
    std::cout << usage;
  } else if (!settings.served_side.empty()) {
    serve_side(settings.trial, settings.served_side, settings.trial.files.at(0));
  } else {
    return compare(settings);
  }
} catch (const std::invalid_argument& error) {
  std::cerr << "reviews: " << error.what() << '\n' << usage;
  return 2;
} catch (const std::exception& error) {
  std::cerr << "reviews: " << error.what() << '\n';
  return 1;
}
