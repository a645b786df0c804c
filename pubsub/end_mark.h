#pragma once

#include <string_view>

namespace runnel::pubsub::detail {

/// A record with this key is no item: the proxy's broker has shut down.
inline constexpr std::string_view end_mark_key = "runnel.shutdown";

}  // namespace runnel::pubsub::detail
