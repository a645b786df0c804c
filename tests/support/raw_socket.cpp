#include "tests/support/raw_socket.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <system_error>

#include "stream/base/address.h"
#include "tests/support/process.h"

namespace runnel::test {
namespace {

void require(bool succeeded) {
  if (!succeeded) throw std::system_error{errno, std::generic_category(), "test socket"};
}

sockaddr_in endpoint(const std::string& text) {
  const Address address = Address::parse(text);
  sockaddr_in result{.sin_family = AF_INET, .sin_port = htons(address.port)};
  require(::inet_pton(AF_INET, address.host.c_str(), &result.sin_addr) == 1);
  return result;
}

int new_socket(int kind = SOCK_STREAM) { return ::socket(AF_INET, kind | SOCK_CLOEXEC, 0); }

}  // namespace

RawSocket::RawSocket(int fd) : fd_{fd} {
  const timeval timeout{patience.count(), 0};
  require(fd >= 0 && ::setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
}

RawSocket RawSocket::connect(const std::string& address, int kind) {
  RawSocket socket{new_socket(kind)};
  // With loopback's large packets, the kernel would hold 4 MB for each peer that does not read.
  constexpr int packet_bytes = 1400;
  if (kind == SOCK_STREAM)
    require(::setsockopt(socket.fd(), SOL_TCP, TCP_MAXSEG, &packet_bytes, sizeof(int)) == 0);
  const sockaddr_in peer = endpoint(address);
  require(::connect(socket.fd(), reinterpret_cast<const sockaddr*>(&peer), sizeof peer) == 0);
  return socket;
}

RawSocket RawSocket::bind() {
  RawSocket socket{new_socket()};
  const sockaddr_in local = endpoint("127.0.0.1:0");
  require(::bind(socket.fd(), reinterpret_cast<const sockaddr*>(&local), sizeof local) == 0);
  return socket;
}

void RawSocket::listen() const { require(::listen(fd(), SOMAXCONN) == 0); }

RawSocket RawSocket::accept() const {
  return RawSocket{::accept4(fd(), nullptr, nullptr, SOCK_CLOEXEC)};
}

std::string RawSocket::address() const {
  sockaddr_in local{};
  socklen_t size = sizeof local;
  require(::getsockname(fd(), reinterpret_cast<sockaddr*>(&local), &size) == 0);
  return "127.0.0.1:" + std::to_string(ntohs(local.sin_port));
}

void RawSocket::send(std::string_view bytes) const {
  require(::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes));
}

std::string RawSocket::receive() const {
  std::array<char, 4096> bytes{};
  ssize_t count = 0;
  do {
    count = ::recv(fd(), bytes.data(), bytes.size(), 0);
  } while (count < 0 && errno == EINTR);
  require(count >= 0 || errno == ECONNRESET);
  return {bytes.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))};
}

std::string RawSocket::receive_until_closed() const {
  std::string all;
  for (std::string more = receive(); !more.empty(); more = receive()) all += more;
  return all;
}

}  // namespace runnel::test
