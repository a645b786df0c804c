#pragma once

#include "broker/catalog/catalog.h"
#include "stream/io/disk.h"

namespace runnel::broker {

/// Frees the bytes of a backup that its catalog no longer lists. An earlier run may have copied
/// them before retention, cleaning or a tombstone deleted them in the store.
void erase_deleted_records(Disk& disk, const std::filesystem::path& backup, Catalog& catalog);

}  // namespace runnel::broker
