#include "stream/os/tcp_socket.h"

#include <fcntl.h>
#include <runnel/units.h>

#include <deque>

#include "stream/os/loop_turn.h"

namespace runnel {
namespace {

using boost::asio::ip::tcp;
using boost::system::error_code;

// Most connections carry small messages. One that fills its own buffer borrows the thread's.
constexpr std::size_t own_buffer_bytes = 8_KiB;
constexpr std::size_t thread_buffer_bytes = 256_KiB;

class TcpSocket final : public Socket, public std::enable_shared_from_this<TcpSocket> {
 public:
  explicit TcpSocket(tcp::socket socket) : socket_{std::move(socket)} {
    error_code already_closed;
    close_on_exec(socket_.native_handle());
    std::ignore = socket_.set_option(tcp::no_delay{true}, already_closed);
    std::ignore = socket_.non_blocking(true, already_closed);
    peer_ = address_of(socket_.remote_endpoint(already_closed)).to_string();
  }

  void start(OnBytes on_bytes, OnEnd on_end) override {
    on_bytes_ = std::move(on_bytes);
    on_end_ = std::move(on_end);
    receive();
  }

  void send(std::string_view bytes, std::shared_ptr<const void> owner) override {
    const bool idle = unsent_.empty();
    if (idle) {
      // Straight to the kernel, so that a last message is not lost to a close() right behind it.
      error_code full_or_closed;
      bytes.remove_prefix(socket_.write_some(boost::asio::buffer(bytes), full_or_closed));
    }
    // An owner that comes with no bytes is kept until all before it has gone.
    if (bytes.empty() && (idle || !owner)) return;
    if (!owner) {
      const auto copy = std::make_shared<std::string>(bytes);
      bytes = *copy;
      owner = copy;
    }
    unsent_.emplace_back(bytes, std::move(owner));
    unsent_bytes_ += bytes.size();
    if (idle) transmit();
  }

  void limit_reads(std::size_t bytes) override {
    read_limit_ = bytes;
    receive();
  }

  void close() override {
    error_code ignored;
    std::ignore = socket_.close(ignored);
  }

  std::shared_ptr<Socket> move_to(EventLoop& loop) override {
    const bool ipv6 = socket_.local_endpoint().address().is_v6();
    return loop.adopt(socket_.release(), ipv6);
  }

  [[nodiscard]] std::size_t unsent_bytes() const override { return unsent_bytes_; }
  [[nodiscard]] std::string peer() const override { return peer_; }

 private:
  [[nodiscard]] bool may_read() const { return socket_.is_open() && read_limit_ > 0; }

  void receive() {
    if (!may_read() || std::exchange(receiving_, true)) return;
    socket_.async_read_some(
        boost::asio::buffer(received_),
        in_turn([self = shared_from_this()](error_code error, std::size_t bytes) {
          if (self->socket_.is_open()) self->on_received(error, bytes);
        }));
  }

  void on_received(error_code error, std::size_t bytes) {
    if (error) {
      close();
      return on_end_({ErrorCode::broker_unavailable, error == boost::asio::error::eof
                                                         ? "it closed the connection"
                                                         : error.message()});
    }
    on_bytes_({received_.data(), bytes});
    if (bytes == received_.size() && may_read()) receive_more();
    receiving_ = false;
    receive();
  }

  void receive_more() {
    thread_local std::vector<char> shared(thread_buffer_bytes);
    error_code left_to_the_next_read;
    const std::size_t bytes =
        socket_.read_some(boost::asio::buffer(shared, read_limit_), left_to_the_next_read);
    if (bytes > 0) on_bytes_({shared.data(), bytes});
  }

  void transmit() {
    socket_.async_write_some(
        boost::asio::buffer(unsent_.front().first),
        in_turn([self = shared_from_this()](error_code error, std::size_t bytes) {
          // The pending read reports a failure.
          if (!error) self->on_sent(bytes);
        }));
  }

  void on_sent(std::size_t bytes) {
    unsent_bytes_ -= bytes;
    unsent_.front().first.remove_prefix(bytes);
    if (unsent_.front().first.empty()) unsent_.pop_front();
    if (!unsent_.empty()) transmit();
  }

  tcp::socket socket_;
  std::string peer_;
  OnBytes on_bytes_;
  OnEnd on_end_;
  std::vector<char> received_ = std::vector<char>(own_buffer_bytes);
  std::size_t read_limit_ = SIZE_MAX;
  bool receiving_ = false;
  std::deque<std::pair<std::string_view, std::shared_ptr<const void>>> unsent_;
  std::size_t unsent_bytes_ = 0;
};

}  // namespace

void close_on_exec(int fd) { ::fcntl(fd, F_SETFD, FD_CLOEXEC); }

std::shared_ptr<Socket> make_tcp_socket(tcp::socket socket) {
  return std::make_shared<TcpSocket>(std::move(socket));
}

}  // namespace runnel
