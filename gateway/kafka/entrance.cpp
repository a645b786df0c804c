#include "gateway/kafka/entrance.h"

#include "gateway/net/transport.h"

namespace runnel::kafka {

SaslHandshake::Response Entrance::answer(const SaslHandshake& request, Version version) {
  SaslHandshake::Response response{.mechanisms = {std::string{Sasl::scram}}};
  if (transport_.is_private()) response.mechanisms.emplace_back(Sasl::plain);
  if (requester_ || sasl_) {
    response.error = Code::illegal_sasl_state;
    refusal_ = "it began SASL too late, or twice";
  } else if (std::ranges::count(response.mechanisms, request.mechanism) == 0) {
    response.error = Code::unsupported_sasl_mechanism;
    refusal_ = fmt::format(
        "it asked for {}: set sasl.mechanism=SCRAM-SHA-256, or PLAIN on loopback or with TLS",
        quote(request.mechanism));
  } else {
    sasl_.emplace(request.mechanism);
    is_bare_ = version == 0;
  }
  return response;
}

Async<SaslAuthenticate::Response> Entrance::answer(const SaslAuthenticate& request) {
  SaslAuthenticate::Response response;
  try {
    response.reply.bytes = co_await step(request.step.bytes);
  } catch (const Refusal& refusal) {
    response.error = refusal.code;
    response.message = refusal_ = refusal.what();
  }
  co_return response;
}

Async<std::string> Entrance::step(std::string_view message) {
  if (!sasl_) throw Refusal{Code::illegal_sasl_state, "SASL begins with its handshake"};
  Sasl& sasl = *sasl_;
  sasl.take(message);
  UserWatch::User user;
  if (is_user_name(sasl.user())) user = co_await services_.visitors.look_up(sasl.user());
  std::string reply = sasl.answer(user ? user->tokens : std::vector<Verifier>{});
  if (sasl.fingerprint().empty()) co_return reply;
  requester_ = std::make_unique<Requester>(services_, transport_,
                                           gateway::Credential{sasl.user(), sasl.fingerprint()});
  sasl_.reset();
  co_return reply;
}

Async<> Entrance::admit_anonymously() {
  const std::string& user = services_.options.anonymous_user;
  if (user.empty() || sasl_) {
    throw Refusal{Code::illegal_sasl_state,
                  "this Kafka client has not signed in. Set security.protocol={}, "
                  "sasl.mechanism=SCRAM-SHA-256, a "
                  "user's name, and its token as the password. Or start the broker with "
                  "--kafka-anonymous USER",
                  services_.options.tls_key.empty() ? "SASL_PLAINTEXT" : "SASL_SSL"};
  }
  co_await services_.visitors.look_up(user);
  requester_ = std::make_unique<Requester>(services_, transport_, gateway::Credential{user});
}

}  // namespace runnel::kafka
