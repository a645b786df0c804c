#pragma once

#include <runnel/client_options.h>
#include <runnel/topic.h>

#include <memory>

namespace runnel {

struct KafkaOptions {
  /// HOST:PORT. Port 0 picks a free one.
  std::string listen{};
  /// The HOST:PORT that clients are told to connect to. By default it is the one that they reached.
  std::string advertise{};
  /// Clients that use no SASL come in as this user. With none they are refused.
  std::string anonymous_user{};
  /// In PEM. Listening beyond loopback needs both, or `no_tls`.
  std::filesystem::path tls_certificate{};
  std::filesystem::path tls_key{};
  bool no_tls = false;
  /// As the broker has them. Clients are shown these, and a setting that they remove goes back to
  /// them.
  TopicSettings topic_defaults{};
  bool auto_create = true;
  /// Whether other brokers take turns with this one. Each then has a node id of its own.
  bool has_standbys = false;
};

/// Serves Kafka's clients, on a thread of its own. A broker takes one such gateway.
class KafkaGateway {
 public:
  /// Connects to the broker and listens, or throws. `client` must name the store's token.
  KafkaGateway(std::string_view broker, const ClientOptions& client, const KafkaOptions& options);
  /// Ends long polls and rebalances, and lets the other requests finish.
  ~KafkaGateway();

  /// Throws if one could not listen with these options. It needs no broker.
  static void check(const KafkaOptions& options);

  /// HOST:PORT, with the port that was picked.
  [[nodiscard]] const std::string& address() const;
  /// As BrokerServer's.
  void reload_certificate();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace runnel
