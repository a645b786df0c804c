#pragma once

#include "gateway/http/call.h"

namespace runnel::gateway {

enum class Charsets : std::uint8_t {
  utf8,
  /// Also any character set that encodes ASCII as ASCII does. This is for bytes that are stored as
  /// they come.
  like_ascii,
};

/// Reads a request's body once there is room for it, and unpacks it. It has no byte-order mark. The
/// call's share of the memory then covers it twice, with some more for what is made of it.
Async<std::string> read_text(Call& call, std::size_t most_unpacked_bytes,
                             Charsets charsets = Charsets::utf8);

/// Makes the call's share just enough for its body and what is made of it.
void account_for(Call& call, std::size_t text_bytes, std::size_t made_bytes);

/// Removes one JSON value from the start of `rest`, and uses it.
using TakeJson = std::function<void(std::string_view& rest)>;

/// Takes values that follow each other, as in JSON Lines. Throws Refusal, which names the line
/// where `take` has left off, and the one where its value began.
void for_each_json(std::string_view text, const TakeJson& take);
/// The same, but if the text starts with an array, it takes its elements.
void for_each_json_element(std::string_view text, const TakeJson& take);

/// The request's Content-Type without its parameters, in lower case.
std::string media_type(const Exchange& exchange);

}  // namespace runnel::gateway
