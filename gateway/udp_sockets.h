#pragma once

#include <runnel/units.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/udp.hpp>

#include "stream/address.h"

namespace runnel::gateway {

inline constexpr int udp_buffer_bytes = 32_MiB;

/// Non-blocking sockets on one port, at each of the host's addresses that this machine has. Throws
/// io_error.
std::vector<boost::asio::ip::udp::socket> bind_udp(boost::asio::io_context& context,
                                                   const Address& address);

}  // namespace runnel::gateway
