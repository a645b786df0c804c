#pragma once

#include <fmt/core.h>

#include <string>

namespace runnel {

inline std::string console_url(bool tls, std::string_view host) {
  return fmt::format("{}://{}/console", tls ? "https" : "http", host);
}

inline std::string sign_in_link(bool tls, std::string_view host, std::string_view code) {
  return fmt::format("{}?code={}", console_url(tls, host), code);
}

}  // namespace runnel
