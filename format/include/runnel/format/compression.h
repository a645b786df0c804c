#pragma once

#include <cstdint>

namespace runnel {

/// The values are stored.
enum class Compression : std::uint8_t { none, lz4, zstd };

}  // namespace runnel
