#pragma once

#include <runnel/broker_server.h>
#include <runnel/http_gateway.h>
#include <runnel/kafka_gateway.h>

#include <optional>

#include "tools/kept_file.h"

namespace runnel::tools {

struct FrontEndOptions {
  UdpOptions udp;
  HttpOptions http;
  KafkaOptions kafka;
};

/// The gateways of broker-server. They run while its broker leads, and are made anew for each
/// tenure, since what they remember would be stale.
class FrontEnds {
 public:
  FrontEnds(const BrokerServer& broker, FrontEndOptions options);

  /// Starts or stops them to fit the broker's standing, and prints what has changed. Returns false
  /// if the broker went away meanwhile, so that it must be tried again.
  bool follow_broker();
  /// Call it once the broker has taken the files.
  void reload_certificate();

 private:
  void start();
  void stand_by();
  void listen_as_standby();
  void stop();

  const BrokerServer& broker_;
  FrontEndOptions options_;
  /// The certificate and the key as they last were good, for the gateways of a later tenure.
  std::vector<KeptFile> tls_files_;
  std::optional<std::uint64_t> tenure_;
  std::optional<UdpGateway> udp_;
  std::optional<KafkaGateway> kafka_;
  std::optional<HttpGateway> http_;
  /// Unless the HTTP gateway does its job.
  std::optional<HttpStandby> http_standby_;
};

}  // namespace runnel::tools
