#pragma once

#include <runnel/client_options.h>

#include "format/wire.h"
#include "stream/io/event_loop.h"

namespace runnel {

/// `options` with what the environment adds to them, and with the token read from its file.
/// Its `token_file` is then the file that the token came from, if any.
ClientOptions complete_options(ClientOptions options, const std::vector<Address>& brokers);

wire::HelloT hello_of(std::string_view nonce, std::string_view token);

struct Admission {
  /// What the client answers the challenge with.
  std::string proof;
  ConnectionInfo info;
};

/// Checks that the broker holds the client's token, and finds out how the client reaches the
/// segments. Throws access_denied with the cause.
Admission answer_challenge(const wire::ChallengeT& challenge, std::string_view nonce,
                           const ClientOptions& options, const Address& broker, Disk& disk);

}  // namespace runnel
