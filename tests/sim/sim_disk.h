#pragma once

#include "tests/sim/storage.h"

namespace runnel::sim {

/// The file seam of one process. Operations take effect after a delay of their own, so out of
/// order.
std::unique_ptr<Disk> make_disk(Scheduler& scheduler, Storage& storage, Owner owner);

/// Registers a SQLite VFS on the storage, and returns its name. What is opened through it from now
/// on belongs to `owner`.
std::string mount_for_sqlite(Storage& storage, Owner owner, std::size_t broker);

}  // namespace runnel::sim
