#pragma once

#include "tests/sim/actors.h"

namespace runnel::sim {

/// Reads a whole topic with a new reader, and returns that reader.
std::unique_ptr<ReaderActor> read_to_the_end(Machine& machine, History& history);

/// Runs writers, readers and groups through a series of random faults, and checks the whole history
/// after each. Throws Violation. Returns a digest of the run, which one seed always repeats.
std::size_t run_scenario(std::uint64_t seed);

}  // namespace runnel::sim
