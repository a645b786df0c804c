#pragma once

#include <runnel/udp_gateway.h>

#include <functional>

namespace runnel {

struct HttpOptions {
  /// HOST:PORT. Port 0 picks a free one.
  std::string listen{};
  /// In PEM. Listening beyond loopback needs both, or `no_tls`.
  std::filesystem::path tls_certificate{};
  std::filesystem::path tls_key{};
  bool no_tls = false;
  /// For the metrics, if there is a UDP gateway.
  std::function<UdpCounts()> udp_counts{};
};

/// Serves the queue APIs, /v1, the metrics and the console, on a thread of its own.
class HttpGateway {
 public:
  /// Connects to the broker and listens, or throws. `client` must name the store's token. Its
  /// callers bring that one, or a user's.
  HttpGateway(std::string_view broker, const ClientOptions& client, const HttpOptions& options);
  /// Ends long polls and event streams, and lets the other requests finish.
  ~HttpGateway();

  /// HOST:PORT, with the port that was picked.
  [[nodiscard]] const std::string& address() const;
  /// A new link that signs one browser in to the console.
  [[nodiscard]] std::string console_link();
  /// As BrokerServer's.
  void reload_certificate();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Takes a gateway's place while its broker stands by. It answers every request with 503, so a load
/// balancer that checks health sends none here.
class HttpStandby {
 public:
  /// Listens, or throws. `reason` is asked on this object's thread, for each answer.
  HttpStandby(const HttpOptions& options, std::function<std::string()> reason);
  ~HttpStandby();

  [[nodiscard]] const std::string& address() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace runnel
