#pragma once

#include <runnel/units.h>

#include <array>
#include <stdexcept>
#include <string>
#include <vector>

namespace runnel::gateway {

/// docs/http.md states them for users.
namespace http_limits {
inline constexpr std::size_t header_bytes = 16_KiB;
inline constexpr std::size_t body_bytes = 8_MiB;
inline constexpr std::size_t unpacked_lines_bytes = 32_MiB;
inline constexpr std::size_t lines = 250'000;
inline constexpr std::size_t json_bytes = 48_MiB;
inline constexpr std::size_t json_depth = 32;
inline constexpr std::size_t records = 10'000;
inline constexpr std::chrono::seconds header_time{10};
inline constexpr std::chrono::seconds transfer_time{30};
inline constexpr std::chrono::seconds idle_time{60};
inline constexpr std::chrono::milliseconds long_poll = 60s;
}  // namespace http_limits

/// A request that is turned down for what it says.
struct Refusal : std::runtime_error {
  Refusal(unsigned code, const std::string& why) : std::runtime_error{why}, status{code} {}
  unsigned status;
};

struct Response {
  unsigned status = 200;
  std::string type;
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
};

/// How many answers there were, by the first digit of their status.
using StatusCounts = std::array<std::uint64_t, 6>;

Response error_response(unsigned status, std::string_view why);

}  // namespace runnel::gateway
