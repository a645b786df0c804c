#pragma once

#include <fmt/core.h>
#include <runnel/log.h>

namespace runnel {

void log_text(LogLevel level, std::string_view message);

template <class... Args>
void log(LogLevel level, fmt::format_string<Args...> text, Args&&... args) {
  log_text(level, fmt::format(text, std::forward<Args>(args)...));
}

/// For destructors, which must close what the application left open and have nobody to throw to.
template <class Close>
void close_or_log(std::string_view what, const Close& close) noexcept {
  try {
    close();
  } catch (const std::exception& error) {
    log(LogLevel::error, "{} did not close cleanly: {}", what, error.what());
  }
}

}  // namespace runnel
