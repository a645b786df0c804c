#pragma once

#include "stream/io/segments.h"
#include "stream/protocol/channel.h"

namespace runnel {

/// The segments that a broker reads and writes for this client, over `line`.
std::shared_ptr<Segments> relayed_segments(std::unique_ptr<Channel> line);

}  // namespace runnel
