#pragma once

#include "broker/catalog/catalog.h"
#include "broker/common/model.h"

namespace runnel::broker {

/// The one row of what the last broker knew about its host.
class HostTable : Table {
 public:
  using Table::Table;

  /// The id of the last broker's Witness.
  [[nodiscard]] std::uint64_t witness() const;
  void save_witness(std::uint64_t id) const;
  [[nodiscard]] ClockLeap clock_leap() const;
  void save_clock_leap(const ClockLeap& leap) const;
};

}  // namespace runnel::broker
