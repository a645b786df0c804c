#pragma once

#include <optional>

#include "broker/catalog/catalog.h"

namespace runnel::broker {

/// The last entry of a journal that a copy of the catalog has.
struct JournalPlace {
  std::string id;
  std::uint64_t position = 0;
  std::uint64_t stamp = 0;
};

/// A catalog has this table only while it is a copy of what a journal holds.
class JournalTable : Table {
 public:
  using Table::Table;

  [[nodiscard]] std::optional<JournalPlace> place() const;
  /// Joins the open transaction. It does not count as a write, since no request has asked for it.
  void advance(std::uint64_t position, std::uint64_t stamp) const;
  // These commit.
  void join(const std::string& id) const;
  void leave() const;
};

}  // namespace runnel::broker
