#include "broker/catalog/host_table.h"

namespace runnel::broker {

std::uint64_t HostTable::witness() const {
  return catalog_.column<std::uint64_t>("SELECT witness FROM host").at(0);
}

void HostTable::save_witness(std::uint64_t id) const {
  catalog_.write("UPDATE host SET witness = ?", id);
}

ClockLeap HostTable::clock_leap() const {
  const auto [from, to] =
      catalog_.pairs<Timestamp, Timestamp>("SELECT leap_from, leap_to FROM host").at(0);
  return {from, to};
}

void HostTable::save_clock_leap(const ClockLeap& leap) const {
  catalog_.write("UPDATE host SET leap_from = ?, leap_to = ?", leap.from, leap.to);
}

}  // namespace runnel::broker
