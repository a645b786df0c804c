#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <mutex>

#include "stream/logging.h"

namespace runnel {
namespace {

struct Sink {
  std::mutex mutex;
  LogHandler handler;
  spdlog::logger standard_error{"runnel", std::make_shared<spdlog::sinks::stderr_sink_st>()};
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
  constexpr std::array levels{spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  sink().standard_error.log(levels.at(static_cast<std::size_t>(level)), message);
}

}  // namespace runnel
