#pragma once

#include "gateway/http/services.h"

namespace runnel::gateway {

/// Lets a client that polls download an answer only when it has changed.
///
/// The console also sends the header Known-Parts. Each long array of the answer is then
/// `{"parts": [{"tag", "rows"}]}`, with no rows in a part whose tag that header has.
Response only_what_changed(const Exchange& exchange, Response response);

}  // namespace runnel::gateway
