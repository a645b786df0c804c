#pragma once

#include "broker/catalog/catalog.h"
#include "broker/common/model.h"

namespace runnel::broker {

/// The users, with their tokens and permissions.
class UserTable : Table {
 public:
  using Table::Table;

  [[nodiscard]] std::vector<User> all() const;
  void save(const User& user) const;
  void remove(UserId user) const;
};

}  // namespace runnel::broker
