#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace runnel {

enum class LogLevel : std::uint8_t { info, warning, error };
using LogHandler = std::function<void(LogLevel, std::string_view message)>;

/// Sends the library's messages to `handler`, one at a time and from any thread, in place of
/// standard error. The handler must not call Runnel. An empty one restores the default.
void set_log_handler(LogHandler handler);

}  // namespace runnel
