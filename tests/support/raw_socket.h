#pragma once

#include <sys/socket.h>

#include <string>

#include "stream/base/descriptor.h"

namespace runnel::test {

/// A blocking socket, for playing a peer that does not use the library.
class RawSocket {
 public:
  static RawSocket connect(const std::string& address, int kind = SOCK_STREAM);
  /// On a free port of 127.0.0.1. Until listen() is called, connections to it are refused.
  static RawSocket bind();

  void listen() const;
  [[nodiscard]] RawSocket accept() const;
  [[nodiscard]] std::string address() const;
  void send(std::string_view bytes) const;
  /// What has arrived, after waiting for it. Empty once the peer has closed.
  [[nodiscard]] std::string receive() const;
  [[nodiscard]] std::string receive_until_closed() const;
  [[nodiscard]] int fd() const { return fd_.get(); }

 private:
  explicit RawSocket(int fd);
  Descriptor fd_;
};

}  // namespace runnel::test
