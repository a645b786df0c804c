#pragma once

#include "tools/follow/notices.h"
#include "tools/follow/place_store.h"

namespace runnel::tools::follow {

/// Version 0.2.0 stored a place under the directory that a link led to at its start, and nothing
/// records the link. So where `name` has a link to a directory, this asks for the places of the
/// directories that the link may have led to, and names their unread files. It does not ship them,
/// since they may be another follower's. It leaves out those for which `is_followed` holds.
void report_former_releases(const std::string& name, PlaceStore& store, Notices& notices,
                            const std::function<bool(const std::string&)>& is_followed);

}  // namespace runnel::tools::follow
