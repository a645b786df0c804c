#include "tests/sim/kafka_client.h"

#include "gateway/kafka/wire/session_messages.h"
#include "stream/base/base64.h"
#include "stream/base/logging.h"
#include "stream/base/rare_path.h"
#include "stream/protocol/credentials.h"

namespace runnel::sim {
namespace {

using kafka::Code;

/// The errors of Runnel's that the gateway may report with this code.
std::vector<ErrorCode> causes_of(Code error) {
  using enum ErrorCode;
  switch (error) {
    // These three also stand for any failure whose outcome is unknown.
    case Code::request_timed_out:
    case Code::leader_not_available:
    case Code::coordinator_not_available:
      return {broker_unavailable, closed, io_error, disk_full, damaged};
    case Code::storage_error:
      return {broker_unavailable, io_error, disk_full, damaged, cold_store_unavailable};
    case Code::corrupt_message:
      return {damaged};
    case Code::policy_violation:
      return {limit_exceeded, fenced};
    case Code::topic_authorization_failed:
      return {access_denied};
    default:
      return {};
  }
}

}  // namespace

KafkaClient::KafkaClient(World& home, const KafkaSetup& setup, History& used)
    : Actor{home, OnAnotherHost{}},
      topic{used},
      gateway{*this, [this] { on_hang_up(); }},
      setup_{setup} {}

void KafkaClient::surprise() { gateway.close(); }

// It does not sign in, so this needs a gateway that takes anonymous clients.
void KafkaClient::stall(std::uint16_t port) {
  connect({"127.0.0.1", port}, [this](Result<std::shared_ptr<Socket>> connected) {
    if (!connected) return;
    std::string start(100, '\0');
    kafka::put_number(start.data(), static_cast<std::uint32_t>(3_KiB + below(10_KiB)));
    stalled_ = connected.value();
    stalled_->send(start);
  });
}

void KafkaClient::on_hang_up() {
  expect(setup_.is_short_of_memory || world.explains({ErrorCode::broker_unavailable, ""}),
         "a Kafka gateway closed a connection, which no fault explains");
}

void KafkaClient::suffer(Code error, std::string_view request) {
  log(LogLevel::info, "a Kafka client got error {} for {}", raw(error), request);
  const auto is_explained = [this](ErrorCode cause) {
    return world.explains({cause, ""}) ||
           (cause == ErrorCode::broker_unavailable && setup_.is_short_of_memory);
  };
  expect(std::ranges::any_of(causes_of(error), is_explained),
         "a Kafka client got error {} for {}, which no fault explains", raw(error), request);
  if (one_in(4)) gateway.close();
}

Async<> KafkaClient::run() {
  while (true) {
    co_await sleep_for(up_to(150ms));
    try {
      const std::uint16_t port = KafkaSetup::port_of(below(world.machine.brokers()));
      co_await gateway.open(port);
      if (std::exchange(is_to_stall_, false)) stall(port);
      co_await sign_in();
      while (gateway.is_open()) co_await step();
    } catch (const KafkaConnection::Lost&) {
      gateway.close();
    }
  }
}

Async<> KafkaClient::learn_partitions() {
  kafka::Metadata request;
  request.topics.emplace(1, topic_name());
  const auto reply = co_await ask(request);
  const kafka::Metadata::Topic& described = reply.topics.at(0);
  if (described.error != Code::none) {
    suffer(described.error, "Metadata");
    throw KafkaConnection::Lost{};
  }
  expect(described.partitions.size() >= std::max<std::size_t>(partitions, topic.topic.partitions()),
         "partitions of {} were lost", topic_name());
  partitions = described.partitions.size();
}

Async<> KafkaClient::sign_in() {
  const kafka::ApiVersions hello;
  const auto versions = co_await ask(hello);
  expect(versions.error == Code::none, "a Kafka gateway does not give its versions");
  const std::string& users_token = world.machine.relayed_token;
  if (!users_token.empty() || !setup_.takes_anonymous_clients) {
    const std::string token = users_token.empty() ? std::string{token_file} : users_token;
    const bool uses_scram = !users_token.empty() && one_in(2);
    const kafka::SaslHandshake handshake{uses_scram ? "SCRAM-SHA-256" : "PLAIN"};
    const auto offer = co_await ask(handshake, 1);
    expect(offer.error == Code::none, "a Kafka gateway refuses {}", handshake.mechanism);
    if (uses_scram) {
      co_await sign_in_with_scram(token);
    } else {
      co_await authenticate(fmt::format("{0}{1}{0}{2}", '\0', user_of_token(token), token));
    }
  }
  co_await learn_partitions();
}

Async<std::string> KafkaClient::authenticate(std::string message) {
  const kafka::SaslAuthenticate request{{std::move(message)}};
  const auto reply = co_await ask(request);
  expect(reply.error == Code::none, "a Kafka client cannot sign in: {}",
         reply.message.value_or(""));
  co_return reply.reply.bytes;
}

Async<> KafkaClient::sign_in_with_scram(const std::string& token) {
  const std::string first = fmt::format("n={},r={}", user_of_token(token), random_secret());
  const std::string challenge = co_await authenticate("n,," + first);
  const std::string last = "c=biws," + challenge.substr(0, challenge.find(','));
  const std::string transcript = fmt::format("{},{},{}", first, challenge, last);
  const std::string signature =
      co_await authenticate(last + ",p=" + to_base64(client_proof(token, transcript)));
  expect(signature == "v=" + to_base64(broker_proof(verifier_of(token), transcript)),
         "a Kafka gateway does not prove that it knows the token");
  rare_path<"simulation: a Kafka client signs in with SCRAM">();
}

}  // namespace runnel::sim
