#pragma once

#include "broker/catalog/catalog.h"
#include "broker/common/journal.h"

namespace runnel::broker {

/// The entry at `position` that has each copy of the catalog take its migrations up to `version`.
Journal::Entry migration_entry(std::uint64_t position, std::uint32_t version);

/// Applies the entries that follow the copy's place, and leaves its transaction open. After a
/// CatalogFailure the copy must be opened anew.
void replay(Catalog& copy, std::span<const Journal::Entry> entries);

}  // namespace runnel::broker
