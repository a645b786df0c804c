#pragma once

#include <runnel/topic.h>

#include "stream/base/errors.h"

namespace runnel {

inline std::string_view format_durability(Durability durability) {
  return durability == Durability::durable ? "durable" : "buffered";
}

/// Throws invalid_argument.
inline Durability parse_durability(std::string_view text) {
  for (const Durability level : {Durability::durable, Durability::buffered}) {
    if (text == format_durability(level)) return level;
  }
  throw make_error(ErrorCode::invalid_argument, "{} is not durable or buffered", quote(text));
}

}  // namespace runnel
