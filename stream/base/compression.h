#pragma once

#include <runnel/format/compression.h>

#include <array>

#include "stream/base/errors.h"

namespace runnel {

inline constexpr std::array<std::string_view, 3> compression_names{"none", "lz4", "zstd"};

inline std::string_view format_compression(Compression codec) {
  return compression_names.at(static_cast<std::size_t>(codec));
}

inline Compression parse_compression(std::string_view text) {
  for (std::size_t index = 0; index < compression_names.size(); ++index) {
    if (text == compression_names.at(index)) return static_cast<Compression>(index);
  }
  throw make_error(ErrorCode::invalid_argument, "{} is not none, lz4 or zstd", quote(text));
}

}  // namespace runnel
