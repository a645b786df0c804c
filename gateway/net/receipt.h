#pragma once

#include <cstdint>

namespace runnel::gateway {

/// What became of the bytes that were sent to a peer.
enum class Receipt : std::uint8_t {
  /// Its host has them all.
  confirmed,
  /// It had closed its connection before they came.
  missed,
  unknown
};

}  // namespace runnel::gateway
