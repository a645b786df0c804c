#pragma once

#include "broker/log/context.h"

namespace runnel::broker {

/// For each partition, how many offsets from `firsts` up to `ends` have no record, because of
/// compaction or a buffered topic's loss. The work is bounded and reads no cold batch, so the count
/// can be too low.
std::vector<std::uint64_t> holes_between(Context& context, const Topic& topic,
                                         std::vector<Offset> firsts, std::span<const Offset> ends);

}  // namespace runnel::broker
