#include "stream/os/tcp_endpoints.h"

#include <boost/asio/steady_timer.hpp>
#include <list>

#include "stream/os/binding.h"
#include "stream/os/tcp_socket.h"

namespace runnel {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

// As RFC 8305 advises.
constexpr Duration head_start = 250ms;

/// Tries each address when the one before it has failed or has had its head start.
class Race : public std::enable_shared_from_this<Race> {
 public:
  using Done = std::function<void(Result<std::shared_ptr<Socket>>)>;
  Race(asio::io_context& context, std::vector<tcp::endpoint> endpoints, Done done)
      : timer_{context}, endpoints_{std::move(endpoints)}, done_{std::move(done)} {}

  void start_next() {
    if (!done_ || sockets_.size() == endpoints_.size()) return;
    const tcp::endpoint& endpoint = endpoints_[sockets_.size()];
    tcp::socket& socket = sockets_.emplace_back(timer_.get_executor());
    socket.async_connect(endpoint, [self = shared_from_this(), &socket](error_code error) {
      if (self->done_) self->finish(socket, error);
    });
    if (socket.is_open()) close_on_exec(socket.native_handle());
    timer_.expires_after(head_start);
    timer_.async_wait([self = shared_from_this()](error_code cancelled) {
      if (!cancelled) self->start_next();
    });
  }

 private:
  void finish(tcp::socket& socket, error_code error) {
    if (error && ++failures_ < endpoints_.size()) return start_next();
    const Done done = std::exchange(done_, nullptr);
    timer_.cancel();
    if (error) return done(tl::unexpected{Error{ErrorCode::broker_unavailable, error.message()}});
    const std::shared_ptr<Socket> winner = make_tcp_socket(std::move(socket));
    sockets_.clear();
    done(winner);
  }

  asio::steady_timer timer_;
  std::vector<tcp::endpoint> endpoints_;
  /// Null once it has been called.
  Done done_;
  std::list<tcp::socket> sockets_;
  std::size_t failures_ = 0;
};

}  // namespace

std::vector<tcp::acceptor> listen_on_each(asio::io_context& context, const Address& address) {
  return bind_each<tcp>(context, address, "listen", [&](const tcp::endpoint& endpoint) {
    tcp::acceptor acceptor{context, endpoint};
    close_on_exec(acceptor.native_handle());
    return acceptor;
  });
}

void connect_to_any(asio::io_context& context, const Address& address,
                    std::function<void(Result<std::shared_ptr<Socket>>)> done) {
  const auto resolver = std::make_shared<tcp::resolver>(context);
  resolver->async_resolve(
      address.host, std::to_string(address.port), tcp::resolver::numeric_service,
      [&context, resolver, done = std::move(done)](error_code error,
                                                   const tcp::resolver::results_type& found) {
        if (error)
          return done(tl::unexpected{Error{ErrorCode::broker_unavailable, error.message()}});
        std::make_shared<Race>(context, distinct_endpoints(found), done)->start_next();
      });
}

}  // namespace runnel
