#pragma once

#include <runnel/units.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace runnel::gateway {

/// docs/http.md states them for users.
namespace http_limits {
inline constexpr std::size_t connections = 1024;
inline constexpr std::size_t header_bytes = 16_KiB;
inline constexpr std::size_t body_bytes = 8_MiB;
inline constexpr std::size_t json_bytes = 48_MiB;
inline constexpr std::size_t json_bytes_in_all = 512_MiB;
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

/// One request and its answer. Its calls block, each within a limit.
class Exchange {
 public:
  virtual ~Exchange() = default;

  [[nodiscard]] virtual std::string_view method() const = 0;
  [[nodiscard]] virtual std::string_view target() const = 0;
  /// Empty if there is none.
  [[nodiscard]] virtual std::string_view header(std::string_view name) const = 0;
  /// Whose socket the request came from. Nothing unless a process of this host has it open.
  [[nodiscard]] virtual std::optional<uid_t> local_user() const = 0;
  /// Reads it only now, so that a request can be refused first. Throws Refusal.
  virtual std::string_view body() = 0;

  // These return false if the bytes could not be sent.
  virtual bool respond(Response response) = 0;
  /// An answer whose body is what stream() sends until the connection closes. A respond()
  /// after it sends nothing.
  virtual bool begin_stream(const std::string& type) = 0;
  virtual bool stream(std::string_view bytes) = 0;

  /// Waits until the client's host has confirmed all that was sent, and says whether it did.
  virtual bool confirm_delivery() = 0;
  /// The client has hung up, or the server is stopping.
  [[nodiscard]] virtual bool abandoned() const = 0;
};

using Handler = std::function<void(Exchange&)>;
/// How many answers there were, by the first digit of their status.
using StatusCounts = std::array<std::atomic<std::uint64_t>, 6>;

Response error_response(unsigned status, std::string_view why);

}  // namespace runnel::gateway
