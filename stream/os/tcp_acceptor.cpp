#include "stream/os/tcp_acceptor.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <boost/asio/ssl/stream.hpp>

#include "stream/os/loop_turn.h"
#include "stream/os/peer_user.h"
#include "stream/os/tcp_endpoints.h"
#include "stream/os/tcp_socket.h"

namespace runnel {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

// Asio gives the kernel no more than this in one call.
constexpr std::size_t most_parts_per_write = 64;

// The C library's tcp_info ends before these fields, and the kernel's header clashes with Asio's.
struct TcpCounts {
  std::array<char, 120> earlier_fields;
  std::uint64_t bytes_acked;
  std::uint64_t bytes_received;
};

auto handler_for(PulledSocket::Done done) {
  return in_turn([done = std::move(done)](error_code error, std::size_t bytes = 0) {
    done(error ? std::nullopt : std::optional{bytes});
  });
}

class PulledTcpSocket final : public PulledSocket,
                              public std::enable_shared_from_this<PulledTcpSocket> {
 public:
  explicit PulledTcpSocket(tcp::socket socket) : socket_{std::move(socket)} {
    error_code already_closed;
    close_on_exec(socket_.native_handle());
    std::ignore = socket_.set_option(tcp::no_delay{true}, already_closed);
    std::ignore = socket_.non_blocking(true, already_closed);
    peer_ = socket_.remote_endpoint(already_closed);
  }

  void begin_tls(const Tls& tls, Done done) override {
    // Asio's context frees the one that it is given. The session takes a reference of its own.
    if (SSL_CTX_up_ref(tls.context()) != 1) throw std::bad_alloc{};
    asio::ssl::context context{tls.context()};
    tls_ = std::make_unique<asio::ssl::stream<tcp::socket&>>(socket_, context);
    tls_->async_handshake(asio::ssl::stream_base::server, handler_for(std::move(done)));
  }

  void end_tls(Done done) override {
    SSL_set_shutdown(tls_->native_handle(), SSL_RECEIVED_SHUTDOWN);
    tls_->async_shutdown(handler_for(std::move(done)));
  }

  void read(std::span<char> first, std::span<char> second, Done done) override {
    const std::array room{asio::buffer(first.data(), first.size()),
                          asio::buffer(second.data(), second.size())};
    if (tls_) {
      tls_->async_read_some(room, handler_for(std::move(done)));
    } else if (second.empty()) {
      // With one buffer Asio calls recv(), which costs less than recvmsg().
      socket_.async_read_some(room[0], handler_for(std::move(done)));
    } else {
      socket_.async_read_some(room, handler_for(std::move(done)));
    }
  }

  void write(Parts parts, std::size_t most_bytes, Done done) override {
    if (tls_) {
      tls_->async_write_some(gather(parts, most_bytes), handler_for(std::move(done)));
    } else {
      socket_.async_write_some(gather(parts, most_bytes), handler_for(std::move(done)));
    }
  }

  std::size_t write_now(Parts parts) override {
    error_code seen_by_the_next_write;
    return tls_ ? 0 : socket_.write_some(gather(parts, SIZE_MAX), seen_by_the_next_write);
  }

  void when_readable(Task task) override {
    socket_.async_wait(tcp::socket::wait_read,
                       in_turn([weak = weak_from_this(), task = std::move(task)](error_code) {
                         if (!weak.expired()) task();
                       }));
  }

  void cancel() override {
    error_code ignored;
    std::ignore = socket_.cancel(ignored);
  }
  void stop_reading() override { ::shutdown(socket_.native_handle(), SHUT_RD); }
  void stop_writing() override { ::shutdown(socket_.native_handle(), SHUT_WR); }

  bool has_input() override {
    error_code ignored;
    return socket_.available(ignored) > 0;
  }
  bool has_hung_up() override { return has_event(POLLRDHUP); }

  // The kernel wakes a writer only once a third of its buffer is free. Counting our own writes
  // would therefore make a slow reader look like one that has stalled.
  std::uint64_t bytes_moved() override {
    TcpCounts counts{};
    socklen_t size = sizeof counts;
    std::ignore = ::getsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_INFO, &counts, &size);
    return counts.bytes_acked + counts.bytes_received;
  }

  // A write succeeds even if the peer has gone. Its host then answers with a reset, not an ack.
  std::optional<Arrival> arrival() override {
    const bool is_reset = has_event(0);
    int unacked = 0;
    if (::ioctl(socket_.native_handle(), SIOCOUTQ, &unacked) == 0 && unacked == 0)
      return Arrival::confirmed;
    if (!is_reset) return std::nullopt;
    int cause = 0;
    socklen_t size = sizeof cause;
    std::ignore = ::getsockopt(socket_.native_handle(), SOL_SOCKET, SO_ERROR, &cause, &size);
    // A peer that had closed before the write gives EPIPE. On loopback nothing is in flight, so any
    // other reset was sent after the bytes had arrived, and only overtook their delayed ack.
    if (cause == EPIPE) return Arrival::missed;
    return cause == ECONNRESET && is_loopback() ? Arrival::confirmed : Arrival::unknown;
  }

  [[nodiscard]] Address peer() const override { return address_of(peer_); }
  [[nodiscard]] Address local_address() const override {
    return address_of(socket_.local_endpoint());
  }
  [[nodiscard]] bool is_loopback() const override { return peer_.address().is_loopback(); }
  std::optional<uid_t> local_user() override {
    if (is_loopback() && !local_user_) local_user_ = peer_user(socket_.native_handle());
    return local_user_;
  }

 private:
  bool has_event(short events) {
    pollfd watched{socket_.native_handle(), events, 0};
    return ::poll(&watched, 1, 0) > 0;
  }

  std::span<const asio::const_buffer> gather(Parts parts, std::size_t most_bytes) {
    gathered_.clear();
    for (const std::string_view part : parts) {
      if (most_bytes == 0 || gathered_.size() == most_parts_per_write) break;
      if (part.empty()) continue;
      most_bytes -= gathered_.emplace_back(part.data(), std::min(part.size(), most_bytes)).size();
    }
    return gathered_;
  }

  tcp::socket socket_;
  std::unique_ptr<asio::ssl::stream<tcp::socket&>> tls_;
  tcp::endpoint peer_;
  std::optional<uid_t> local_user_;
  /// The buffers of the write that is under way.
  std::vector<asio::const_buffer> gathered_;
};

class TcpAcceptor final : public Acceptor {
 public:
  explicit TcpAcceptor(tcp::acceptor acceptor)
      : acceptor_{std::move(acceptor)}, address_{address_of(acceptor_.local_endpoint())} {}

  void accept(std::function<void(Accepted)> done) override {
    acceptor_.async_accept(in_turn([done = std::move(done)](error_code error, tcp::socket socket) {
      if (error) return done(tl::unexpected{Error{ErrorCode::io_error, error.message()}});
      done(std::shared_ptr<PulledSocket>{std::make_shared<PulledTcpSocket>(std::move(socket))});
    }));
  }

  void close() override {
    // Closing would not free the port while a forked child has the socket too.
    ::shutdown(acceptor_.native_handle(), SHUT_RDWR);
    acceptor_.close();
  }

  [[nodiscard]] Address address() const override { return address_; }

 private:
  tcp::acceptor acceptor_;
  const Address address_;
};

}  // namespace

Acceptors open_acceptors(LoopThread& loop, const Address& address) {
  Acceptors acceptors;
  for (tcp::acceptor& acceptor : listen_on_each(loop.context(), address))
    acceptors.push_back(std::make_unique<TcpAcceptor>(std::move(acceptor)));
  return acceptors;
}

}  // namespace runnel
