#include "stream/base/address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>

#include "stream/base/errors.h"

namespace runnel {

Address Address::parse(std::string_view text) {
  const auto bad = [&](std::string_view why) {
    return make_error(ErrorCode::invalid_argument, "{} is not a HOST:PORT address: {}", quote(text),
                      why);
  };
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) throw bad("it has no port");
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty()) throw bad("it has no host");
  if (std::ranges::any_of(host,
                          [](char c) { return c <= ' ' || c > '~' || c == '/' || c == ','; })) {
    throw bad("the host has a character that no host name has");
  }
  Address address{.host = std::string{host}};
  const char* const end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data() + colon + 1, end, address.port);
  if (parsed.ec != std::errc{} || parsed.ptr != end) throw bad("the port must be 0 to 65535");
  return address;
}

std::vector<Address> Address::parse_list(std::string_view text) {
  std::vector<std::string> parts;
  boost::split(parts, text, boost::is_any_of(","));
  std::vector<Address> addresses;
  addresses.reserve(parts.size());
  for (const std::string& part : parts) addresses.push_back(parse(boost::trim_copy(part)));
  return addresses;
}

bool Address::is_loopback() const {
  in_addr v4{};
  in6_addr v6{};
  if (::inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  if (::inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return host == "localhost";
}

std::string Address::to_string() const {
  const bool ipv6 = host.find(':') != std::string::npos;
  return fmt::format("{}:{}", ipv6 ? "[" + host + "]" : host, port);
}

}  // namespace runnel
