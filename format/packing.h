#pragma once

#include <runnel/format/compression.h>

#include <optional>
#include <span>
#include <string_view>

// A batch's payload when it is compressed. docs/format.md describes it.
namespace runnel::format {

/// No payload unpacks to more than so many times its size.
inline constexpr std::size_t most_expansion = 256;

/// Compresses `plain` into `room`, which is as large. Returns the size, or nothing if it would not
/// save a sixteenth.
std::optional<std::size_t> pack(Compression codec, std::string_view plain, std::span<char> room);

/// The size that a payload claims to unpack to, unless that cannot be true.
std::optional<std::size_t> unpacked_size(std::string_view payload);
/// Returns whether it has filled `plain` exactly. The payload must have passed unpacked_size().
bool unpack(Compression codec, std::string_view payload, std::span<char> plain);

}  // namespace runnel::format
