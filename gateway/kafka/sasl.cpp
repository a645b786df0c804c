#include "gateway/kafka/sasl.h"

#include "gateway/kafka/wire/status.h"
#include "stream/base/base64.h"
#include "stream/protocol/credentials.h"

namespace runnel::kafka {
namespace {

Refusal not_valid() { return {Code::sasl_authentication_failed, "the SASL message is not valid"}; }

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), part.size() + 1));
  return part;
}

std::string_view take_attribute(std::string_view& text, std::string_view prefix) {
  const std::string_view part = take_until(text, ',');
  if (!part.starts_with(prefix)) throw not_valid();
  return part.substr(prefix.size());
}

Refusal acting_for_another() {
  return {Code::sasl_authentication_failed, "a user cannot act for another"};
}

}  // namespace

void Sasl::take(std::string_view message) {
  if (is_plain_) return take_plain(message);
  transcript_.empty() ? take_first(message) : take_last(message);
}

void Sasl::take_plain(std::string_view message) {
  const std::string_view acting_for = take_until(message, '\0');
  user_ = take_until(message, '\0');
  if (!acting_for.empty() && acting_for != user_) throw acting_for_another();
  shown_ = fingerprint_of(message);
}

void Sasl::take_first(std::string_view message) {
  const std::string_view whole = message;
  if (const std::string_view flag = take_until(message, ','); flag != "n" && flag != "y")
    throw not_valid();
  const std::string_view acting_for = take_until(message, ',');
  binding_ = to_base64(whole.substr(0, whole.size() - message.size()));
  const std::string_view bare = message;
  user_ = take_attribute(message, "n=");
  if (!acting_for.empty() && acting_for != "a=" + user_) throw acting_for_another();
  nonce_ = std::string{take_attribute(message, "r=")} + random_secret();
  challenge_ =
      fmt::format("r={},s={},i={}", nonce_, to_base64(scram_salt(user_)), scram_iterations);
  transcript_ = fmt::format("{},{},", bare, challenge_);
}

void Sasl::take_last(std::string_view message) {
  const std::size_t proof_at = message.rfind(",p=");
  if (proof_at == std::string_view::npos) throw not_valid();
  shown_ = from_base64(message.substr(proof_at + 3)).value_or("");
  transcript_ += message.substr(0, proof_at);
  // librdkafka before 2.6.1 puts its own nonce in front a second time.
  if (take_attribute(message, "c=") != binding_ || !take_attribute(message, "r=").ends_with(nonce_))
    throw not_valid();
}

std::string Sasl::answer(const std::vector<Verifier>& tokens) {
  if (!challenge_.empty()) return std::exchange(challenge_, {});
  for (const Verifier& token : tokens) {
    if (is_plain_ ? !same_proof(shown_, token.fingerprint)
                  : !is_client_proof(shown_, token, transcript_))
      continue;
    fingerprint_ = token.fingerprint;
    return is_plain_ ? "" : "v=" + to_base64(broker_proof(token, transcript_));
  }
  throw Refusal{Code::sasl_authentication_failed,
                "wrong user name or password: the password is the user's token"};
}

}  // namespace runnel::kafka
