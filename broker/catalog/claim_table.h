#pragma once

#include "broker/catalog/catalog.h"
#include "broker/common/claims.h"
#include "broker/common/model.h"

namespace runnel::broker {

/// This store's claims on its place in the cold store.
class ClaimTable : Table {
 public:
  using Table::Table;

  [[nodiscard]] std::vector<StoredClaim> all() const;
  void save(const StoredClaim& claim) const;
  /// Sync::none.
  void forget(const StoredClaim& claim) const;
  /// Whether the claims of other stores on the objects are yet to be removed.
  [[nodiscard]] bool is_adopting() const;
  void save_adopting(bool adopting) const;
};

}  // namespace runnel::broker
