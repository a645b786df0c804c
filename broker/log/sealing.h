#pragma once

#include "stream/io/disk.h"

namespace runnel::broker {

/// Removes what the writer of a segment may have left: zeros ahead of its last batch, and the place
/// where it offered its ring. The seal must be durable. What cannot be removed only takes space.
void tidy_sealed_segment(Disk& disk, const std::filesystem::path& path, FilePosition committed_end);

/// Cuts a user's sealed segment off at its last commit, since no cap would count the bytes behind
/// that. The empty batch with which a writer closes stays.
void cut_off_uncommitted(Disk& disk, const std::filesystem::path& path, FilePosition committed_end);

}  // namespace runnel::broker
