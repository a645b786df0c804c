#include "stream/protocol/credentials.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <algorithm>
#include <map>

#include "stream/base/environment.h"
#include "stream/base/errors.h"
#include "stream/base/small_files.h"

namespace runnel {
namespace {

constexpr std::string_view token_prefix = "runnel.";
constexpr std::size_t secret_digits = 64;

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string hex(std::string_view bytes) {
  return fmt::format("{:02x}", fmt::join(std::span{bytes_of(bytes), bytes.size()}, ""));
}

/// `fill` returns whether it succeeded.
template <class Fill>
std::string key_from(const Fill& fill) {
  std::string key(key_bytes, '\0');
  if (!fill(reinterpret_cast<unsigned char*>(key.data())))
    throw Error{ErrorCode::internal, "OpenSSL cannot compute SHA-256"};
  return key;
}

std::string sha256(std::string_view text) {
  return key_from([&](unsigned char* out) { return SHA256(bytes_of(text), text.size(), out); });
}

std::string hmac(std::string_view key, std::string_view text) {
  return key_from([&](unsigned char* out) {
    return HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), bytes_of(text), text.size(),
                out, nullptr);
  });
}

/// SCRAM's salted password, which takes a millisecond or two to make.
std::string stretched(std::string_view token) {
  thread_local std::map<std::string, std::string, std::less<>> recent;
  if (const auto found = recent.find(token); found != recent.end()) return found->second;
  if (recent.size() == 16) recent.clear();
  const std::string salt = scram_salt(user_of_token(token));
  return recent[std::string{token}] = key_from([&](unsigned char* out) {
           return PKCS5_PBKDF2_HMAC(token.data(), static_cast<int>(token.size()), bytes_of(salt),
                                    static_cast<int>(salt.size()), scram_iterations, EVP_sha256(),
                                    key_bytes, out);
         });
}

/// The store's token has no stored verifier, and stands for its own salted password.
std::string salted(std::string_view token) {
  return user_of_token(token) == admin_name ? std::string{token} : stretched(token);
}

std::string client_key_of(std::string_view password) { return hmac(password, "Client Key"); }

Verifier verifier_from(std::string_view token, std::string_view password) {
  return {fingerprint_of(token), sha256(client_key_of(password)), hmac(password, "Server Key")};
}

/// It makes a proof of a client's key, and that key of a proof.
std::string masked(std::string_view bytes, const Verifier& token, std::string_view transcript) {
  std::string mask = hmac(token.stored_key, transcript);
  std::ranges::transform(mask, bytes, mask.begin(), std::bit_xor<char>{});
  return mask;
}

}  // namespace

// No message may show the text.
std::string clean_token(std::string_view text, std::string_view source) {
  text = trim_invisible(text);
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
  refuse_url("the token file", path);
  // The path stays out of the message too, in case it is the token by mistake.
  const auto text = read_small_file(path);
  if (!text) throw Error{ErrorCode::access_denied, "the token file does not exist"};
  return clean_token(*text, quote(path.native()));
}

std::string new_token(std::string_view user) {
  check_user_name(user);
  return fmt::format("{}{}.{}", token_prefix, user, random_secret());
}

std::string_view user_of_token(std::string_view token) {
  if (!token.starts_with(token_prefix)) return admin_name;
  token.remove_prefix(token_prefix.size());
  const std::string_view user = token.substr(0, token.rfind('.'));
  return is_user_name(user) && token.size() == user.size() + 1 + secret_digits ? user : admin_name;
}

std::string fingerprint_of(std::string_view token) { return hex(sha256(token)); }

Verifier verifier_of(std::string_view token) { return verifier_from(token, salted(token)); }

Verifier scram_verifier_of(std::string_view token) {
  return verifier_from(token, stretched(token));
}

std::string scram_salt(std::string_view user) { return std::string{token_prefix}.append(user); }

std::string sign(std::string_view key, std::string_view text) { return hex(hmac(key, text)); }

std::string transcript_of(std::string_view client_nonce, const wire::ChallengeT& challenge) {
  std::string text;
  for (const std::string_view part :
       {client_nonce, std::string_view{challenge.nonce}, std::string_view{challenge.data_directory},
        std::string_view{challenge.run_id}}) {
    text += fmt::format(" {}:{}", part.size(), part);
  }
  return text;
}

std::string broker_proof(const Verifier& token, std::string_view transcript) {
  return hmac(token.server_key, transcript);
}

std::string client_proof(std::string_view token, std::string_view transcript) {
  return masked(client_key_of(salted(token)), verifier_of(token), transcript);
}

bool is_client_proof(std::string_view proof, const Verifier& token, std::string_view transcript) {
  return proof.size() == key_bytes &&
         same_proof(sha256(masked(proof, token, transcript)), token.stored_key);
}

bool same_proof(std::string_view left, std::string_view right) {
  return left.size() == right.size() && CRYPTO_memcmp(left.data(), right.data(), left.size()) == 0;
}

}  // namespace runnel
