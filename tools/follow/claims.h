#pragma once

#include <deque>

#include "tools/follow/trace.h"

namespace runnel::tools::follow {

/// Finds the file of each mark: by its inode where the content bears that out, and otherwise by its
/// content, in a copy or a compressed form. It fills in the findings, and changes no lineage.
/// Returns false if a file was moved meanwhile.
bool claim_files(std::deque<Trace>& traces, Listing& listing, Notices& notices);

}  // namespace runnel::tools::follow
