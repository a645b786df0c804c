#pragma once

#include "gateway/http/call.h"

namespace runnel::gateway {

/// A page of one partition, with only the start of each record. It begins at `from`, or else ends
/// at `before` or the partition's end and goes back no further than `floor`.
Async<Response> preview_records(Call& call);

}  // namespace runnel::gateway
