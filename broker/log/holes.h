#pragma once

#include "broker/log/context.h"

namespace runnel::broker {

/// For each partition, how many offsets from `firsts` up to `end` compaction has removed. Empty if
/// it has removed none. Its work is bounded and it reads no cold batch, so it can count too few.
std::vector<std::uint64_t> holes_between(Context& context, const Topic& topic,
                                         std::vector<Offset> firsts, const LogPoint& end);

}  // namespace runnel::broker
