#include "gateway/udp_sockets.h"

#include "stream/errors.h"
#include "stream/tcp_socket.h"

namespace runnel::gateway {
namespace {

using boost::asio::ip::udp;
using boost::system::system_error;

constexpr int tries_for_a_free_port = 16;

udp::socket bind_one(boost::asio::io_context& context, const udp::endpoint& endpoint) {
  udp::socket socket{context, endpoint.protocol()};
  close_on_exec(socket.native_handle());
  socket.set_option(udp::socket::receive_buffer_size{udp_buffer_bytes});
  // With privileges, this goes past net.core.rmem_max.
  ::setsockopt(socket.native_handle(), SOL_SOCKET, SO_RCVBUFFORCE, &udp_buffer_bytes,
               sizeof udp_buffer_bytes);
  socket.non_blocking(true);
  socket.bind(endpoint);
  return socket;
}

std::vector<udp::socket> bind_each(boost::asio::io_context& context, const Address& address) {
  std::vector<udp::socket> sockets;
  boost::system::error_code absent = boost::asio::error::host_not_found;
  for (udp::endpoint endpoint : udp::resolver{context}.resolve(
           address.host, std::to_string(address.port), udp::resolver::numeric_service)) {
    if (!sockets.empty()) endpoint.port(sockets.front().local_endpoint().port());
    const auto has_it = [&](const udp::socket& one) { return one.local_endpoint() == endpoint; };
    try {
      if (std::ranges::none_of(sockets, has_it)) sockets.push_back(bind_one(context, endpoint));
    } catch (const system_error& error) {
      // Such as ::1 for localhost, where IPv6 is off.
      absent = error.code();
      if (absent.value() != EADDRNOTAVAIL && absent.value() != EAFNOSUPPORT) throw;
    }
  }
  if (sockets.empty()) throw system_error{absent};
  return sockets;
}

}  // namespace

std::vector<udp::socket> bind_udp(boost::asio::io_context& context, const Address& address) {
  for (int tries = 1;; ++tries) {
    try {
      return bind_each(context, address);
    } catch (const system_error& error) {
      // The port that the kernel picked at the first address may be taken at another.
      if (address.port == 0 && error.code() == boost::asio::error::address_in_use &&
          tries < tries_for_a_free_port)
        continue;
      throw make_error(ErrorCode::io_error, "cannot listen for UDP on {}: {}", address.to_string(),
                       error.code().message());
    }
  }
}

}  // namespace runnel::gateway
