#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace runnel {

struct Address {
  std::string host;
  std::uint16_t port = 0;

  /// Reads "HOST:PORT" or "[IPV6]:PORT". Throws invalid_argument.
  static Address parse(std::string_view text);
  /// The same for one or more, with commas between them.
  static std::vector<Address> parse_list(std::string_view text);
  [[nodiscard]] std::string to_string() const;
  /// Whether the host is "localhost" or a loopback address in figures.
  [[nodiscard]] bool is_loopback() const;
};

}  // namespace runnel
