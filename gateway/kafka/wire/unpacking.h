#pragma once

#include "stream/base/buffer.h"

namespace runnel::kafka {

inline constexpr std::size_t max_unpacked_bytes = std::size_t{64} << 20;

/// The values are Kafka's.
enum class Codec : std::uint8_t { none, gzip, snappy, lz4, zstd };

/// Returns the bytes themselves, or what they unpack to in `room`. Throws Refusal if they are
/// damaged or unpack to too much. It takes memory only as the bytes prove that they need it.
std::string_view unpack(Codec codec, std::string_view packed, Buffer& room,
                        std::size_t most = max_unpacked_bytes);

}  // namespace runnel::kafka
