#pragma once

#include <runnel/format/ids.h>

#include <filesystem>
#include <string_view>

#include "format/wire.h"
#include "stream/base/random.h"
#include "stream/base/rights.h"
#include "stream/base/store_files.h"

namespace runnel {

inline constexpr std::size_t max_token_bytes = 1024;

/// `text` without the invisible characters that editors add. Throws unless it is a token.
std::string clean_token(std::string_view text, std::string_view source);
/// The file that given_token() reads. Empty if it reads none.
std::filesystem::path given_token_file(const std::filesystem::path& file);
/// The token in `file`, or else in RUNNEL_TOKEN or RUNNEL_TOKEN_FILE. Empty if none of them is set.
std::string given_token(const std::filesystem::path& file);

inline constexpr std::size_t key_bytes = 32;

/// "runnel.NAME.SECRET".
std::string new_token(std::string_view user);
/// The user that a token names. One of any other form can only be the store's.
std::string_view user_of_token(std::string_view token);
/// Its SHA-256, in hexadecimal.
std::string fingerprint_of(std::string_view token);
Verifier verifier_of(std::string_view token);
/// The same, except for the store's token.
Verifier scram_verifier_of(std::string_view token);
/// All of a user's tokens have one salt, since SASL names it before it knows the token.
std::string scram_salt(std::string_view user);
/// The least that SCRAM allows. A user's token is too random to need any.
inline constexpr int scram_iterations = 4096;
/// HMAC-SHA256, in hexadecimal.
std::string sign(std::string_view key, std::string_view text);

/// What the proofs of one handshake are bound to: both nonces, the directory and the run id.
std::string transcript_of(std::string_view client_nonce, const wire::ChallengeT& challenge);
/// The broker shows with this that it has the token's verifier.
std::string broker_proof(const Verifier& token, std::string_view transcript);
/// A client shows with this that it has the token itself.
std::string client_proof(std::string_view token, std::string_view transcript);
bool is_client_proof(std::string_view proof, const Verifier& token, std::string_view transcript);
/// Compares in constant time.
bool same_proof(std::string_view left, std::string_view right);

}  // namespace runnel
