#include <fmt/chrono.h>

#include <array>
#include <cstdio>
#include <mutex>

#include "stream/base/logging.h"

namespace runnel {
namespace {

struct Sink {
  std::mutex mutex;
  LogHandler handler;
};

Sink& sink() {
  // Never destroyed: a client that is a static object logs while the program exits.
  static Sink* const instance = new Sink;
  return *instance;
}

}  // namespace

void set_log_handler(LogHandler handler) {
  const std::lock_guard lock{sink().mutex};
  sink().handler = std::move(handler);
}

void log_text(LogLevel level, std::string_view message) {
  const std::lock_guard lock{sink().mutex};
  if (sink().handler) {
    sink().handler(level, message);
    return;
  }
  constexpr std::array levels{"info", "warning", "error"};
  const auto now = std::chrono::system_clock::now();
  const std::time_t seconds = std::chrono::system_clock::to_time_t(now);
  std::tm local{};
  ::localtime_r(&seconds, &local);
  const std::string line = fmt::format("[{:%F %T}.{:03}] [runnel] [{}] {}\n", local,
                                       now.time_since_epoch() / std::chrono::milliseconds{1} % 1000,
                                       levels.at(static_cast<std::size_t>(level)), message);
  // There is nowhere to report that this failed.
  std::ignore = std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace runnel
