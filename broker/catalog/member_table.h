#pragma once

#include "broker/catalog/catalog.h"
#include "broker/common/model.h"

namespace runnel::broker {

/// The members of groups, so that a broker which starts knows whom to wait for.
class MemberTable : Table {
 public:
  using Table::Table;

  /// Each comes with the name of its group.
  [[nodiscard]] std::vector<std::pair<std::string, StoredMember>> all() const;
  /// Sync::none.
  void save(const std::string& group, const StoredMember& member) const;
  /// Sync::none.
  void remove(const std::string& group, ClientId id) const;
};

}  // namespace runnel::broker
