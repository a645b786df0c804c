#pragma once

#include "stream/connection.h"

namespace runnel {

/// The segments that a broker reads and writes for this client, over `line`.
std::shared_ptr<Segments> relayed_segments(std::unique_ptr<Connection> line);

}  // namespace runnel
