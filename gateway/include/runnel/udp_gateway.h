#pragma once

#include <runnel/client_options.h>
#include <runnel/error.h>

#include <memory>
#include <vector>

namespace runnel {

struct UdpOptions {
  /// HOST:PORT. Port 0 picks a free one.
  std::string listen{};
  /// The networks that may send besides loopback, such as "10.1.0.0/16". Listening beyond loopback
  /// needs at least one.
  std::vector<std::string> allowed_networks{};
  /// Senders have this user's rights and rate, and none while it does not exist. Empty lets them
  /// write to any topic.
  std::string user{};
};

struct UdpCounts {
  std::uint64_t stored = 0;
  std::uint64_t malformed = 0;
  /// From a network that is not allowed, or beyond the user's rights or rate.
  std::uint64_t refused = 0;
  /// Lost to a full buffer, or not taken by the broker.
  std::uint64_t dropped = 0;
};

/// Stores each datagram "TOPIC PAYLOAD" as a record, and makes missing topics. It runs on threads
/// of its own.
class UdpGateway {
 public:
  /// Connects to the broker and listens, or throws.
  UdpGateway(std::string_view broker, const ClientOptions& client, const UdpOptions& options);
  /// Stores what has arrived.
  ~UdpGateway();

  /// Throws if one could not listen with these options. It needs no broker.
  static void check(const UdpOptions& options);

  /// HOST:PORT, with the port that was picked.
  [[nodiscard]] const std::string& address() const;
  [[nodiscard]] UdpCounts counts() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace runnel
