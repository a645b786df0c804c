#pragma once

#include <cstdint>
#include <span>

namespace runnel::broker {

class Catalog;

/// One numbered step of the catalog's schema. A new catalog takes all steps, as an old one takes
/// those that it lacks.
///
/// Each copy of a catalog takes the step for itself, and all must end up with the same rows. So a
/// step depends on nothing but the catalog: not on files, the clock or chance. It does not use the
/// classes of the tables either, since those are written for the latest version.
struct Migration {
  /// The version that the catalog has after this step.
  std::uint32_t version = 0;
  const char* sql = "";
  /// For what SQL alone cannot do. It runs after `sql`, in the same transaction.
  void (*code)(Catalog& catalog) = nullptr;
};

/// In order, from version 1 on.
std::span<const Migration> migrations();

}  // namespace runnel::broker
