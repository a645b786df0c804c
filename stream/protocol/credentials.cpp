#include "stream/protocol/credentials.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <algorithm>

#include "stream/base/environment.h"
#include "stream/base/errors.h"
#include "stream/base/small_files.h"

namespace runnel {
namespace {

std::string hex(const std::array<std::uint8_t, 32>& bytes) {
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

}  // namespace

// No message may show the text.
std::string clean_token(std::string_view text, std::string_view source) {
  constexpr std::string_view space = " \t\r\n";
  text = without_byte_order_mark(text);
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(space)));
  text = text.substr(0, text.find_last_not_of(space) + 1);
  if (text.empty() || text.size() > max_token_bytes ||
      std::ranges::any_of(text, [](char c) { return c <= ' ' || c > '~'; })) {
    throw make_error(ErrorCode::access_denied,
                     "{} does not hold a token, which is one word of up to {} ASCII characters",
                     source, max_token_bytes);
  }
  return std::string{text};
}

std::filesystem::path given_token_file(const std::filesystem::path& file) {
  if (!file.empty() || !environment("RUNNEL_TOKEN").empty()) return file;
  return environment("RUNNEL_TOKEN_FILE");
}

std::string given_token(const std::filesystem::path& file) {
  const std::filesystem::path path = given_token_file(file);
  if (path.empty()) {
    const std::string variable = environment("RUNNEL_TOKEN");
    return variable.empty() ? variable : clean_token(variable, "RUNNEL_TOKEN");
  }
  // The path stays out of the message too, in case it is the token by mistake.
  const auto text = read_small_file(path);
  if (!text) throw Error{ErrorCode::access_denied, "the token file does not exist"};
  return clean_token(*text, quote(path.native()));
}

std::string make_proof(std::string_view token, Role role, std::string_view client_nonce,
                       const wire::ChallengeT& challenge) {
  std::string text = role == Role::client ? "client" : "broker";
  for (const std::string_view part :
       {client_nonce, std::string_view{challenge.nonce}, std::string_view{challenge.data_directory},
        std::string_view{challenge.run_id}}) {
    text += fmt::format(" {}:{}", part.size(), part);
  }
  std::array<std::uint8_t, 32> digest{};
  if (HMAC(EVP_sha256(), token.data(), static_cast<int>(token.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data(),
           nullptr) == nullptr) {
    throw Error{ErrorCode::internal, "OpenSSL cannot compute HMAC-SHA256"};
  }
  return hex(digest);
}

bool same_proof(std::string_view left, std::string_view right) {
  return left.size() == right.size() && CRYPTO_memcmp(left.data(), right.data(), left.size()) == 0;
}

}  // namespace runnel
