#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>

#include "async/waiting.h"
#include "gateway/net/noting.h"
#include "gateway/net/receipt.h"
#include "gateway/net/stalls.h"

namespace runnel::gateway {

/// One client's connection, with TLS or without, and the time that it is allowed.
class Transport : public std::enable_shared_from_this<Transport> {
 public:
  using Socket = boost::asio::ip::tcp::socket;
  using executor_type = Socket::executor_type;  // NOLINT(readability-identifier-naming)

  Transport(EventLoop& loop, Socket socket, boost::asio::ssl::context* tls, Stalls& stalls);

  // What Asio and Beast ask of a stream.
  executor_type get_executor() { return socket_.get_executor(); }
  template <class Buffers, class Handler>
  auto async_read_some(const Buffers& buffers, Handler&& handler) {
    if (tls_) return tls_->async_read_some(buffers, std::forward<Handler>(handler));
    return socket_.async_read_some(buffers, std::forward<Handler>(handler));
  }
  template <class Buffers, class Handler>
  auto async_write_some(const Buffers& buffers, Handler&& handler) {
    if (tls_) return tls_->async_write_some(buffers, std::forward<Handler>(handler));
    return socket_.async_write_some(buffers, std::forward<Handler>(handler));
  }

  /// Returns how much it wrote, with no turn of the loop. It leaves anything long to a write that
  /// lets other connections go in between.
  template <class Buffers>
  std::size_t write_at_once(const Buffers& buffers) {
    constexpr std::size_t most = 4096;
    if (tls_ || boost::asio::buffer_size(buffers) > most) return 0;
    boost::system::error_code seen_by_the_next_write;
    return socket_.write_some(buffers, seen_by_the_next_write);
  }

  /// Reads and writes that go on for longer than this end with operation_aborted.
  void allow(Duration time);
  void lift_deadline() { deadline_ = Instant::max(); }

  /// Returns whether it succeeded.
  Async<bool> shake_hands();
  /// Waits at most this long for the peer to ack all that was written.
  Async<Receipt> await_acks(Duration time);
  /// Closing with input unread would reset the connection, and could take the answer with it.
  Async<> finish(Duration longest);

  [[nodiscard]] EventLoop& loop() const { return loop_; }
  [[nodiscard]] Stalls& stalls() const { return stalls_; }
  /// Those that have arrived, and those that the peer has acked.
  std::uint64_t bytes_moved();
  /// Ends reads and writes at once.
  void cut_off();

  [[nodiscard]] const std::string& peer() const { return peer_; }
  [[nodiscard]] Address local_address() const;
  /// Whether nobody on the way can read it.
  [[nodiscard]] bool is_private() const { return loopback_ || tls_; }
  /// The account of a peer on loopback, if the kernel says.
  std::optional<uid_t> local_user();
  /// It is cancelled by stop().
  async::Waiter& waiter() { return waiter_; }
  /// The same, and until stop_waiting() also if the peer hangs up.
  async::Waiter& begin_waiting();
  void stop_waiting() { is_waiting_ = false; }
  /// Ends waits and reads, and leaves an answer a short time to finish.
  void stop();
  [[nodiscard]] bool is_stopping() const { return last_deadline_ != Instant::max(); }

 private:
  void set_alarm(Instant time);
  void watch_for_hang_up();

  EventLoop& loop_;
  Socket socket_;
  Stalls& stalls_;
  std::unique_ptr<boost::asio::ssl::stream<Socket&>> tls_;
  std::string peer_;
  bool loopback_ = false;
  std::optional<uid_t> local_user_;
  Instant deadline_ = Instant::max();
  Instant last_deadline_ = Instant::max();
  boost::asio::steady_timer alarm_;
  async::Waiter waiter_;
  boost::asio::steady_timer next_look_;
  bool is_waiting_ = false;
  bool is_watching_ = false;
};

}  // namespace runnel::gateway
