#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>

#include "stream/io/event_loop.h"

namespace runnel {

/// Asio leaves sockets inheritable, and a child process would keep a dead client's connection up.
void close_on_exec(int fd);

template <class Endpoint>
Address address_of(const Endpoint& endpoint) {
  return {endpoint.address().to_string(), endpoint.port()};
}

std::shared_ptr<Socket> make_tcp_socket(boost::asio::ip::tcp::socket socket);

}  // namespace runnel
