#pragma once

#include <runnel/units.h>

namespace runnel::broker {

/// The sizes at which the broker changes course. The simulation scales them down to reach them.
struct Thresholds {
  /// Twice the size at which the catalog's log is folded into the database.
  std::uint64_t ballast_bytes = 8_MiB;
  std::uint64_t reserved_log_bytes = 6_MiB;
  int log_pages_per_fold = 4000;
};

}  // namespace runnel::broker
