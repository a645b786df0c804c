#pragma once

#include <runnel/format/ids.h>

#include "stream/base/errors.h"

namespace runnel {

/// Committed records that cannot be read.
struct Damage {
  std::string topic;
  std::uint32_t partition = 0;
  Offset first_offset = 0;
  Offset end_offset = 0;
  std::filesystem::path path;
  FilePosition position{};
  std::string why;
  bool is_cold = false;

  [[nodiscard]] std::string describe() const {
    return fmt::format(
        "cannot read offsets {} to {} of partition {} of topic {}, at byte {} of {}{}: {}",
        first_offset, end_offset - 1, partition, quote(topic), raw(position),
        is_cold ? "the cold store's copy of " : "", quote(path.native()), why);
  }
};

}  // namespace runnel
