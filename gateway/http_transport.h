#pragma once

#include <boost/system/error_code.hpp>

#include "stream/tls.h"

struct ssl_st;

namespace runnel::gateway {

/// Blocking reads and writes on a non-blocking socket, with TLS or without, up to a deadline.
/// Beast's own time-outs work only for asynchronous calls.
class Transport {
 public:
  Transport(int fd, bool loopback, const std::optional<Tls>& tls);

  void allow(Duration time) { deadline_ = deadline_after(time); }
  std::size_t read(std::span<char> bytes, boost::system::error_code& error);
  std::size_t write(std::span<const char> bytes, boost::system::error_code& error);

  /// As Exchange::local_user().
  std::optional<uid_t> local_user();
  [[nodiscard]] bool hung_up() const;
  /// Whether the peer acks all that was written, before the deadline.
  [[nodiscard]] bool await_acks() const;
  /// Closing with input unread would reset the connection, and could take the answer with it.
  void finish();

 private:
  std::size_t transfer(short event, const std::function<long()>& call,
                       boost::system::error_code& error);
  void await(short event) const;

  int fd_;
  bool loopback_;
  std::shared_ptr<ssl_st> session_;
  Instant deadline_;
  std::optional<uid_t> local_user_;
};

}  // namespace runnel::gateway
