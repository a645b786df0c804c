#pragma once

#include "tests/sim/world.h"

namespace runnel::sim {

/// Takes a snapshot as a backup does, runs `meanwhile`, and then checks that all of the snapshot's
/// batches can still be read.
void check_backup(World& world, const Task& meanwhile);

}  // namespace runnel::sim
