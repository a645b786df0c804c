#pragma once

#include <boost/asio/error.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/system/system_error.hpp>

#include "stream/base/address.h"
#include "stream/base/errors.h"

namespace runnel {

template <class Results>
auto distinct_endpoints(const Results& found) {
  std::vector<typename Results::endpoint_type> endpoints;
  for (const auto& entry : found) {
    if (std::ranges::count(endpoints, entry.endpoint()) == 0) endpoints.push_back(entry.endpoint());
  }
  return endpoints;
}

/// Calls `bind` with one port at each of these endpoints that this machine has.
template <class Endpoint, class Bind>
auto bind_one_port(const std::vector<Endpoint>& endpoints, const Bind& bind) {
  std::vector<std::invoke_result_t<Bind, Endpoint>> sockets;
  boost::system::error_code not_there = boost::asio::error::host_not_found;
  for (Endpoint endpoint : endpoints) {
    if (!sockets.empty()) endpoint.port(sockets.front().local_endpoint().port());
    try {
      sockets.push_back(bind(endpoint));
    } catch (const boost::system::system_error& error) {
      // Such as ::1 for localhost, where IPv6 is off.
      not_there = error.code();
      if (not_there.value() != EADDRNOTAVAIL && not_there.value() != EAFNOSUPPORT) throw;
    }
  }
  if (sockets.empty()) throw boost::system::system_error{not_there};
  return sockets;
}

/// The sockets that `bind` makes for each address of a host. Throws io_error, which says that it
/// cannot `action` there.
template <class Protocol, class Bind>
auto bind_each(boost::asio::io_context& context, const Address& address, std::string_view action,
               const Bind& bind) {
  constexpr int tries_for_a_free_port = 16;
  using Resolver = typename Protocol::resolver;
  for (int tries = 1;; ++tries) {
    try {
      return bind_one_port(
          distinct_endpoints(Resolver{context}.resolve(address.host, std::to_string(address.port),
                                                       Resolver::numeric_service)),
          bind);
    } catch (const boost::system::system_error& error) {
      // The port that the kernel picked at the first address may be taken at another.
      if (address.port == 0 && error.code() == boost::asio::error::address_in_use &&
          tries < tries_for_a_free_port)
        continue;
      throw make_error(ErrorCode::io_error, "cannot {} on {}: {}", action, address.to_string(),
                       error.code().message());
    }
  }
}

}  // namespace runnel
