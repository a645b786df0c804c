#pragma once

#include "broker/catalog/catalog.h"
#include "broker/common/model.h"

namespace runnel::broker {

/// The patterns of topics that named subscribers and groups follow.
class PatternTable : Table {
 public:
  using Table::Table;

  [[nodiscard]] std::vector<StoredPattern> all() const;
  void save(const StoredPattern& stored) const;
  void remove(const std::string& group, const std::string& pattern) const;
};

}  // namespace runnel::broker
