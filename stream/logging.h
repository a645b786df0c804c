#pragma once

#include <fmt/core.h>
#include <runnel/log.h>

namespace runnel {

void log_text(LogLevel level, std::string_view message);

template <class... Args>
void log(LogLevel level, fmt::format_string<Args...> text, Args&&... args) {
  log_text(level, fmt::format(text, std::forward<Args>(args)...));
}

}  // namespace runnel
