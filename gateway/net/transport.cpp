#include "gateway/net/transport.h"

#include <linux/sockios.h>
#include <poll.h>
#include <runnel/units.h>
#include <sys/ioctl.h>

#include "gateway/net/peer_user.h"
#include "stream/os/tcp_socket.h"

namespace runnel::gateway {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

constexpr auto longest_silence_at_the_end = 2s;
constexpr auto time_after_a_stop = 5s;

// The C library's tcp_info ends before these fields, and the kernel's header clashes with Asio's.
struct TcpCounts {
  std::array<char, 120> earlier_fields;
  std::uint64_t bytes_acked;
  std::uint64_t bytes_received;
};

bool has_event(int fd, short events) {
  pollfd watched{fd, events, 0};
  return ::poll(&watched, 1, 0) > 0;
}

}  // namespace

Transport::Transport(EventLoop& loop, Socket socket, asio::ssl::context* tls, Stalls& stalls)
    : loop_{loop},
      socket_{std::move(socket)},
      stalls_{stalls},
      alarm_{get_executor(), Instant::max()},
      next_look_{get_executor()} {
  error_code already_closed;
  std::ignore = socket_.set_option(asio::ip::tcp::no_delay{true}, already_closed);
  std::ignore = socket_.non_blocking(true, already_closed);
  const auto remote = socket_.remote_endpoint(already_closed);
  peer_ = address_of(remote).to_string();
  loopback_ = remote.address().is_loopback();
  if (tls != nullptr) tls_ = std::make_unique<asio::ssl::stream<Socket&>>(socket_, *tls);
}

// Most deadlines are lifted in time, so the timer is set only if it would come too late.
void Transport::allow(Duration time) {
  deadline_ = std::min(deadline_after(time), last_deadline_);
  if (deadline_ < alarm_.expiry()) set_alarm(deadline_);
}

void Transport::set_alarm(Instant time) {
  alarm_.expires_at(time);
  if (time == Instant::max()) return;
  alarm_.async_wait([weak = weak_from_this()](error_code error) {
    const auto self = weak.lock();
    if (error || !self) return;
    if (self->deadline_ > self->loop_.now()) return self->set_alarm(self->deadline_);
    std::ignore = self->socket_.cancel(error);
    // It may have come between two steps of a read.
    self->set_alarm(deadline_after(100ms));
  });
}

Async<bool> Transport::shake_hands() {
  error_code error;
  if (tls_) co_await tls_->async_handshake(asio::ssl::stream_base::server, noting(error));
  co_return !error;
}

// A write succeeds even if the client has gone. Its host then answers with a reset, not an ack.
Async<Receipt> Transport::await_acks(Duration time) {
  const int fd = socket_.native_handle();
  const Instant deadline = deadline_after(time);
  const auto sleeper = std::make_shared<async::Waiter>();
  // The client's next request brings the ack, and must not wait for the end of a pause.
  socket_.async_wait(Socket::wait_read, [sleeper](error_code) { sleeper->wake(); });
  for (Duration pause = 50us;; pause = std::min<Duration>(2 * pause, 5ms)) {
    const bool reset = has_event(fd, 0);
    int unacked = 0;
    if (::ioctl(fd, SIOCOUTQ, &unacked) == 0 && unacked == 0) co_return Receipt::confirmed;
    if (reset) {
      // A client that had closed before gives EPIPE. On loopback, where nothing is in flight, any
      // other reset came after the answer, and merely ahead of its delayed ack.
      int cause = 0;
      socklen_t size = sizeof cause;
      std::ignore = ::getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &size);
      if (cause == EPIPE) co_return Receipt::missed;
      co_return cause == ECONNRESET&& loopback_ ? Receipt::confirmed : Receipt::unknown;
    }
    if (loop_.now() >= std::min(deadline, last_deadline_)) co_return Receipt::unknown;
    co_await sleeper->sleep_until(loop_.now() + pause);
  }
}

Async<> Transport::finish(Duration longest) {
  error_code error;
  auto noting_errors = noting(error);
  const Instant deadline = deadline_after(longest);
  if (tls_) {
    // So that it sends its closing alert, and does not wait for the client's.
    SSL_set_shutdown(tls_->native_handle(), SSL_RECEIVED_SHUTDOWN);
    allow(longest_silence_at_the_end);
    co_await tls_->async_shutdown(noting_errors);
  }
  std::ignore = socket_.shutdown(Socket::shutdown_send, error);
  static thread_local std::array<char, 64_KiB> unwanted;
  while (!error && loop_.now() < std::min(deadline, last_deadline_)) {
    allow(std::min<Duration>(longest_silence_at_the_end, longest));
    co_await socket_.async_read_some(asio::buffer(unwanted), noting_errors);
  }
}

// The kernel wakes a writer only once a third of its buffer is free, so the writes alone would make
// a slow reader look like one that has stalled.
std::uint64_t Transport::bytes_moved() {
  TcpCounts counts{};
  socklen_t size = sizeof counts;
  std::ignore = ::getsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_INFO, &counts, &size);
  return counts.bytes_acked + counts.bytes_received;
}

void Transport::cut_off() {
  stop();
  ::shutdown(socket_.native_handle(), SHUT_WR);
}

Address Transport::local_address() const { return address_of(socket_.local_endpoint()); }

std::optional<uid_t> Transport::local_user() {
  if (loopback_ && !local_user_) local_user_ = peer_user(socket_.native_handle());
  return local_user_;
}

async::Waiter& Transport::begin_waiting() {
  is_waiting_ = true;
  if (!std::exchange(is_watching_, true)) watch_for_hang_up();
  return waiter_;
}

void Transport::watch_for_hang_up() {
  const auto look = [weak = weak_from_this()](error_code) {
    const auto self = weak.lock();
    if (!self) return;
    self->is_watching_ = false;
    if (!self->is_waiting_) return;
    if (has_event(self->socket_.native_handle(), POLLRDHUP)) return self->waiter_.cancel();
    self->begin_waiting();
  };
  if (error_code error; socket_.available(error) == 0)
    return socket_.async_wait(Socket::wait_read, look);
  // Bytes that the client has sent ahead keep the socket readable.
  next_look_.expires_after(250ms);
  next_look_.async_wait(look);
}

void Transport::stop() {
  last_deadline_ = deadline_after(time_after_a_stop);
  if (deadline_ != Instant::max()) allow(deadline_ - loop_.now());
  waiter_.cancel();
  ::shutdown(socket_.native_handle(), SHUT_RD);
}

}  // namespace runnel::gateway
