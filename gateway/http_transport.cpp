#include "gateway/http_transport.h"

#include <linux/sockios.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <runnel/units.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <boost/asio/error.hpp>
#include <thread>

#include "gateway/peer_user.h"

namespace runnel::gateway {

using boost::system::error_code;

Transport::Transport(int fd, bool loopback, const std::optional<Tls>& tls)
    : fd_{fd}, loopback_{loopback} {
  if (!tls) return;
  session_ = {SSL_new(tls->context()), SSL_free};
  if (!session_ || SSL_set_fd(session_.get(), fd) != 1) throw std::bad_alloc{};
  SSL_set_accept_state(session_.get());
}

std::size_t Transport::read(std::span<char> bytes, error_code& error) {
  const auto size = static_cast<int>(bytes.size());
  return transfer(
      POLLIN,
      [&] {
        return session_ ? SSL_read(session_.get(), bytes.data(), size)
                        : ::recv(fd_, bytes.data(), size, 0);
      },
      error);
}

std::size_t Transport::write(std::span<const char> bytes, error_code& error) {
  const auto size = static_cast<int>(bytes.size());
  return transfer(
      POLLOUT,
      [&] {
        return session_ ? SSL_write(session_.get(), bytes.data(), size)
                        : ::send(fd_, bytes.data(), size, MSG_NOSIGNAL);
      },
      error);
}

std::size_t Transport::transfer(short event, const std::function<long()>& call, error_code& error) {
  for (error = {}; std::chrono::steady_clock::now() < deadline_; await(event)) {
    if (session_) ERR_clear_error();
    const long count = call();
    if (count > 0) return count;
    bool again = count < 0 && errno == EAGAIN;
    if (session_) {
      const int state = SSL_get_error(session_.get(), static_cast<int>(count));
      again = state == SSL_ERROR_WANT_READ || state == SSL_ERROR_WANT_WRITE;
      event = state == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    }
    if (again) continue;
    error = boost::asio::error::eof;
    return 0;
  }
  error = boost::asio::error::timed_out;
  return 0;
}

void Transport::await(short event) const {
  pollfd watched{fd_, event, 0};
  const auto left =
      std::chrono::ceil<std::chrono::milliseconds>(deadline_ - std::chrono::steady_clock::now());
  ::poll(&watched, 1, static_cast<int>(std::max(left, 0ms).count()));
}

std::optional<uid_t> Transport::local_user() {
  if (loopback_ && !local_user_) local_user_ = peer_user(fd_);
  return local_user_;
}

bool Transport::hung_up() const {
  pollfd watched{fd_, POLLRDHUP, 0};
  return ::poll(&watched, 1, 0) > 0;
}

// A write succeeds even if the client has gone. Its host then answers with a reset, not an ack.
bool Transport::await_acks() const {
  for (Duration pause = 50us; std::chrono::steady_clock::now() < deadline_;
       pause = std::min<Duration>(2 * pause, 5ms)) {
    pollfd watched{fd_, 0, 0};
    const bool reset = ::poll(&watched, 1, 0) > 0;
    int unacked = 0;
    if (::ioctl(fd_, SIOCOUTQ, &unacked) == 0 && unacked == 0) return true;
    if (reset) {
      // A client that had closed before gives EPIPE. On loopback, where nothing is in flight, any
      // other reset came after the answer, and merely ahead of its delayed ack.
      int cause = 0;
      socklen_t size = sizeof cause;
      return loopback_ && ::getsockopt(fd_, SOL_SOCKET, SO_ERROR, &cause, &size) == 0 &&
             cause == ECONNRESET;
    }
    std::this_thread::sleep_for(pause);
  }
  return false;
}

void Transport::finish() {
  if (session_) SSL_shutdown(std::exchange(session_, nullptr).get());
  ::shutdown(fd_, SHUT_WR);
  allow(2s);
  std::vector<char> unwanted(64_KiB);
  for (error_code error; !error;) read(unwanted, error);
}

}  // namespace runnel::gateway
