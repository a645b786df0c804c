#include <linux/sock_diag.h>
#include <runnel/udp_gateway.h>

#include <boost/asio/ip/network_v4.hpp>
#include <boost/asio/ip/network_v6.hpp>
#include <boost/asio/ip/udp.hpp>

#include "gateway/udp/datagram_store.h"
#include "gateway/udp/sender_rights.h"
#include "stream/base/names.h"
#include "stream/os/binding.h"
#include "stream/os/loop_thread.h"
#include "stream/os/tcp_socket.h"

namespace runnel {
namespace {

namespace ip = boost::asio::ip;
using boost::system::error_code;

constexpr auto report_interval = 1s;
constexpr int udp_buffer_bytes = 32_MiB;

std::vector<ip::udp::socket> bind_udp(boost::asio::io_context& context, const Address& address) {
  return bind_each<ip::udp>(context, address, "listen for UDP", [&](const ip::udp::endpoint& at) {
    ip::udp::socket socket{context, at.protocol()};
    close_on_exec(socket.native_handle());
    socket.set_option(ip::udp::socket::receive_buffer_size{udp_buffer_bytes});
    // A privileged process gets a buffer larger than net.core.rmem_max this way.
    ::setsockopt(socket.native_handle(), SOL_SOCKET, SO_RCVBUFFORCE, &udp_buffer_bytes,
                 sizeof udp_buffer_bytes);
    socket.non_blocking(true);
    socket.bind(at);
    return socket;
  });
}

ip::address_v6 as_v6(const ip::address& address) {
  return address.is_v4() ? ip::make_address_v6(ip::v4_mapped, address.to_v4()) : address.to_v6();
}

ip::network_v6 parse_network(std::string text) try {
  const bool v6 = text.find(':') != std::string::npos;
  if (text.find('/') == std::string::npos) text += v6 ? "/128" : "/32";
  if (v6) return ip::make_network_v6(text).canonical();
  const ip::network_v4 network = ip::make_network_v4(text);
  return {as_v6(network.network()), static_cast<unsigned short>(96 + network.prefix_length())};
} catch (const std::exception&) {
  throw make_error(ErrorCode::invalid_argument, "{} is not a network such as 10.1.0.0/16",
                   quote(text));
}

std::vector<ip::network_v6> allowed_networks(const UdpOptions& options) {
  if (options.allowed_networks.empty() && !Address::parse(options.listen).is_loopback()) {
    throw make_error(ErrorCode::invalid_argument,
                     "{} is beyond loopback, and UDP has no authentication: name the networks that "
                     "may send with `allowed_networks`",
                     options.listen);
  }
  std::vector networks{parse_network("127.0.0.0/8"), parse_network("::1")};
  std::ranges::transform(options.allowed_networks, std::back_inserter(networks), parse_network);
  return networks;
}

}  // namespace

class UdpGateway::Impl {
 public:
  Impl(std::string_view broker, const ClientOptions& client, const UdpOptions& options)
      : allowed_{allowed_networks(options)} {
    for (ip::udp::socket& socket : bind_udp(loop_->context(), Address::parse(options.listen)))
      inlets_.push_back({std::move(socket)});
    address_ = address_of(inlets_.front().socket.local_endpoint()).to_string();
    const auto connected = std::make_shared<Client>(broker, client);
    if (!options.user.empty()) rights_.follow(*connected, options.user);
    store_.emplace(connected, tally_);
    loop_->post([this] {
      for (Inlet& inlet : inlets_) await_datagrams(inlet.socket);
      report();
    });
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    loop_->stop();
    // What has arrived is still stored, but only up to a bound, since the senders may never stop.
    for (Inlet& inlet : inlets_) {
      receive(inlet.socket, udp_buffer_bytes / 256);
      count_overflows(inlet);
    }
    store_.reset();
    tally_.report();
  }

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] UdpCounts counts() const { return tally_.counts(); }

 private:
  struct Inlet {
    ip::udp::socket socket;
    std::uint32_t overflows = 0;
  };

  void await_datagrams(ip::udp::socket& socket) {
    socket.async_wait(ip::udp::socket::wait_read, [this, &socket](error_code) {
      receive(socket, 1024);
      await_datagrams(socket);
    });
  }

  void receive(ip::udp::socket& socket, int most) {
    for (error_code none_left; most > 0; --most) {
      const std::size_t size =
          socket.receive_from(boost::asio::buffer(datagram_), sender_, 0, none_left);
      if (none_left) return;
      take(size);
    }
  }

  void take(std::size_t size) {
    const ip::address_v6 sender{as_v6(sender_.address()).to_bytes()};
    const auto lose = [&](std::uint64_t UdpCounts::* how, std::string_view why) {
      tally_.lost(how, 1, fmt::format("from {}: {}", sender_.address().to_string(), why));
    };
    if (std::ranges::none_of(allowed_, [&](const ip::network_v6& network) {
          return ip::network_v6{sender, network.prefix_length()}.canonical() == network;
        })) {
      return lose(&UdpCounts::refused, "its network is not allowed");
    }
    std::string_view text{datagram_.data(), size};
    if (text.ends_with('\n')) text.remove_suffix(1);
    const std::size_t space = text.find(' ');
    if (space == std::string_view::npos)
      return lose(&UdpCounts::malformed, "it has no space after a topic");
    if (const auto defect = name_defect(text.substr(0, space)))
      return lose(&UdpCounts::malformed, fmt::format("its topic is not valid: {}", *defect));
    if (const std::optional<Error> objection = rights_.objection(text.substr(0, space), size))
      return lose(&UdpCounts::refused, objection->what());
    store_->add(text.substr(0, space), text.substr(space + 1));
  }

  void count_overflows(Inlet& inlet) {
    std::array<std::uint32_t, SK_MEMINFO_VARS> facts{};
    socklen_t size = sizeof facts;
    if (::getsockopt(inlet.socket.native_handle(), SOL_SOCKET, SO_MEMINFO, facts.data(), &size) !=
        0)
      return;
    const std::uint32_t before = std::exchange(inlet.overflows, facts[SK_MEMINFO_DROPS]);
    if (inlet.overflows != before) {
      tally_.lost(&UdpCounts::dropped, inlet.overflows - before,
                  "the socket's buffer was full: raise net.core.rmem_max");
    }
  }

  void report() {
    for (Inlet& inlet : inlets_) count_overflows(inlet);
    tally_.report();
    loop_->after(report_interval, [this] { report(); });
  }

  const std::vector<ip::network_v6> allowed_;
  gateway::UdpTally tally_;
  gateway::SenderRights rights_;
  std::optional<gateway::DatagramStore> store_;
  std::unique_ptr<LoopThread> loop_ = LoopThread::start(IoBackend::pwrite);
  std::vector<Inlet> inlets_;
  std::string address_;
  std::array<char, 64_KiB> datagram_{};
  ip::udp::endpoint sender_;
};

UdpGateway::UdpGateway(std::string_view broker, const ClientOptions& client,
                       const UdpOptions& options)
    : impl_{std::make_unique<Impl>(broker, client, options)} {}
UdpGateway::~UdpGateway() = default;

void UdpGateway::check(const UdpOptions& options) {
  allowed_networks(options);
  boost::asio::io_context context;
  bind_udp(context, Address::parse(options.listen));
}

const std::string& UdpGateway::address() const { return impl_->address(); }
UdpCounts UdpGateway::counts() const { return impl_->counts(); }

}  // namespace runnel
