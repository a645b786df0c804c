#pragma once

#include "broker/log/context.h"

namespace runnel::broker {

/// For each partition, how many offsets from `firsts` on compaction has removed. Empty if it has
/// removed none. It reads no batch and a bounded part of the catalog, so it can count too few: in a
/// batch that `firsts` lies inside of, and in a very large topic.
std::vector<std::uint64_t> holes_ahead(Context& context, const Topic& topic,
                                       std::vector<Offset> firsts);

}  // namespace runnel::broker
