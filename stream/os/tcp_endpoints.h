#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>

#include "stream/io/event_loop.h"

// A host name can stand for several addresses, and any of them may be out of use.
namespace runnel {

/// Listens on one port at each of the host's addresses that this machine has. Throws io_error.
std::vector<boost::asio::ip::tcp::acceptor> listen_on_each(boost::asio::io_context& context,
                                                           const Address& address);

/// Gives `done` a connection to whichever of the host's addresses takes one first.
void connect_to_any(boost::asio::io_context& context, const Address& address,
                    std::function<void(Result<std::shared_ptr<Socket>>)> done);

}  // namespace runnel
