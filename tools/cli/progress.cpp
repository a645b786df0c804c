#include "tools/cli/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <iostream>
#include <utility>

#include "tools/cli/values.h"

namespace runnel::tools {

Progress::Progress(std::string verb, bool enabled)
    : verb_{std::move(verb)}, enabled_{enabled && ::isatty(STDERR_FILENO) != 0} {}

void Progress::clear() {
  if (std::exchange(drawn_, false)) std::cerr << "\r\x1b[K";
}

void Progress::update(std::uint64_t records, std::uint64_t bytes, std::uint64_t total_bytes) {
  if (!enabled_) return;
  const Clock::time_point now = Clock::now();
  if (now < next_draw_) return;
  next_draw_ = now + std::chrono::milliseconds{200};
  drawn_ = true;
  const double seconds = std::chrono::duration<double>{now - start_}.count();
  const std::string share =
      total_bytes == 0 ? "" : fmt::format(" ({}%)", bytes * 100 / total_bytes);
  std::cerr << fmt::format(
      "\r\x1b[K{} {} records, {}{}, {}/s", verb_, records, format_size(bytes), share,
      format_size(static_cast<std::uint64_t>(static_cast<double>(bytes) / seconds)));
}

}  // namespace runnel::tools
