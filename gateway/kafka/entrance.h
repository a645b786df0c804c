#pragma once

#include "gateway/kafka/call.h"
#include "gateway/kafka/sasl.h"

namespace runnel::kafka {

/// Finds out who is on one connection.
class Entrance {
 public:
  Entrance(Services& services, gateway::Transport& transport)
      : services_{services}, transport_{transport} {}

  /// Null until a user has signed in, or has been admitted anonymously.
  [[nodiscard]] Requester* requester() const { return requester_.get(); }
  /// After a handshake of version 0, SASL's messages come bare, with no request header.
  [[nodiscard]] bool expects_bare_message() const { return sasl_ && is_bare_; }
  /// Set once the client has been refused, and the connection must end.
  [[nodiscard]] const NullableText& refusal() const { return refusal_; }

  SaslHandshake::Response answer(const SaslHandshake& request, Version version);
  Async<SaslAuthenticate::Response> answer(const SaslAuthenticate& request);
  /// Admits a client that makes another request before it has signed in, as the anonymous user.
  /// Throws Refusal if there is none.
  Async<> admit_anonymously();

 private:
  Async<std::string> step(std::string_view message);

  Services& services_;
  gateway::Transport& transport_;
  std::optional<Sasl> sasl_;
  bool is_bare_ = false;
  std::unique_ptr<Requester> requester_;
  NullableText refusal_;
};

}  // namespace runnel::kafka
