#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace runnel {

struct Address {
  std::string host;
  std::uint16_t port = 0;

  /// Reads "HOST:PORT" or "[IPV6]:PORT". Throws invalid_argument.
  static Address parse(std::string_view text);
  [[nodiscard]] std::string to_string() const;
  /// Whether the host is "localhost" or a loopback address in figures.
  [[nodiscard]] bool is_loopback() const;
};

}  // namespace runnel
