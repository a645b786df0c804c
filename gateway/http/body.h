#pragma once

#include "gateway/http/call.h"

namespace runnel::gateway {

/// Reads a request's body once there is room for it, and unpacks it. It has no byte-order mark. The
/// call's share of the memory then covers it twice, with some more for what is made of it.
Async<std::string> read_text(Call& call, std::size_t most_unpacked_bytes);

/// Makes the call's share just enough for its body and what is made of it.
void account_for(Call& call, std::size_t text_bytes, std::size_t made_bytes);

/// A JSON value, and the text that it was read from.
using JsonVisit =
    std::function<void(std::string_view text, boost::json::value value, std::size_t memory_bytes)>;

/// Visits values that follow each other, as in JSON Lines. Throws Refusal.
void for_each_json(std::string_view text, const JsonVisit& visit);
/// The same, but if the text starts with an array, it visits its elements.
void for_each_json_element(std::string_view text, const JsonVisit& visit);

}  // namespace runnel::gateway
