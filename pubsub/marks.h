#pragma once

#include <string_view>

// The keys of records in a remote subscriber's topic. A proxy's items have none.
namespace runnel::pubsub::detail {

/// No item: a proxy has started, so an earlier end is out of date.
inline constexpr std::string_view start_mark_key = "runnel.start";
/// No item: the proxy's broker has shut down.
inline constexpr std::string_view end_mark_key = "runnel.shutdown";
/// An item that the remote side published itself.
inline constexpr std::string_view own_item_key = "runnel.own";

}  // namespace runnel::pubsub::detail
