#pragma once

#include <runnel/format/ids.h>

#include <filesystem>
#include <string_view>

#include "format/wire.h"
#include "stream/base/random.h"
#include "stream/base/store_files.h"

namespace runnel {

inline constexpr std::size_t max_token_bytes = 1024;

/// `text` without the line ends and byte-order mark that editors add. Throws unless it is a token.
std::string clean_token(std::string_view text, std::string_view source);
/// The file that given_token() reads. Empty if it reads none.
std::filesystem::path given_token_file(const std::filesystem::path& file);
/// The token in `file`, or else in RUNNEL_TOKEN or RUNNEL_TOKEN_FILE. Empty if none of them is set.
std::string given_token(const std::filesystem::path& file);

enum class Role : std::uint8_t { client, broker };

/// What `role` sends to show that it holds `token`. It binds both nonces and the challenge's
/// directory and run id.
std::string make_proof(std::string_view token, Role role, std::string_view client_nonce,
                       const wire::ChallengeT& challenge);
/// Compares in constant time.
bool same_proof(std::string_view left, std::string_view right);

}  // namespace runnel
