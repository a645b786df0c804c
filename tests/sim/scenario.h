#pragma once

#include <cstddef>
#include <cstdint>

namespace runnel::sim {

/// Draws a world from the seed, runs its clients through a series of faults, and checks the whole
/// history after each. Throws Violation. Returns a digest of the run, which one seed always
/// repeats.
std::size_t run_scenario(std::uint64_t seed);

}  // namespace runnel::sim
