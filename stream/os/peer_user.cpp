#include "stream/os/peer_user.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstring>

#include "stream/base/descriptor.h"

namespace runnel {
namespace {

union SocketAddress {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

/// Returns the port. Both stay in network order.
in_port_t copy_address(const SocketAddress& from, void* to) {
  if (from.any.sa_family == AF_INET) {
    std::memcpy(to, &from.v4.sin_addr, sizeof from.v4.sin_addr);
    return from.v4.sin_port;
  }
  std::memcpy(to, &from.v6.sin6_addr, sizeof from.v6.sin6_addr);
  return from.v6.sin6_port;
}

struct DiagQuestion {
  nlmsghdr header;
  inet_diag_req_v2 body;
};

struct DiagAnswer {
  nlmsghdr header;
  inet_diag_msg body;
};

}  // namespace

// SO_PEERCRED is only for Unix sockets, so this looks the peer's socket up as ss(8) does.
std::optional<uid_t> peer_user(int fd) {
  SocketAddress own{};
  SocketAddress peer{};
  socklen_t size = sizeof own;
  if (::getsockname(fd, &own.any, &size) != 0 || ::getpeername(fd, &peer.any, &size) != 0)
    return std::nullopt;
  DiagQuestion question{};
  question.header = {.nlmsg_len = sizeof question,
                     .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                     .nlmsg_flags = NLM_F_REQUEST};
  question.body.sdiag_family = static_cast<__u8>(peer.any.sa_family);
  question.body.sdiag_protocol = IPPROTO_TCP;
  inet_diag_sockid& wanted = question.body.id;
  wanted.idiag_sport = copy_address(peer, wanted.idiag_src);
  wanted.idiag_dport = copy_address(own, wanted.idiag_dst);
  wanted.idiag_cookie[0] = wanted.idiag_cookie[1] = INET_DIAG_NOCOOKIE;

  const Descriptor kernel{::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG)};
  DiagAnswer answer{};
  // The kernel has answered by the time that send() returns.
  if (::send(kernel.get(), &question, sizeof question, 0) < 0 ||
      ::recv(kernel.get(), &answer, sizeof answer, MSG_DONTWAIT) != sizeof answer ||
      answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
    return std::nullopt;
  // A socket that was closed has no inode, and reads as root's. With the connection gone, the
  // kernel answers for a listener on the same port, which has no peer.
  if (answer.body.idiag_inode == 0 || answer.body.id.idiag_dport != wanted.idiag_dport)
    return std::nullopt;
  return answer.body.idiag_uid;
}

}  // namespace runnel
