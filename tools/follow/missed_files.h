#pragma once

#include "tools/follow/trace.h"

namespace runnel::tools::follow {

/// Whether `file` holds nothing but the start of `original`.
bool is_copy_of(Sighting& file, MarkedFile& original);

/// Gives marks to the files that had the lineage's name while nobody looked, and returns how many
/// there are. Nothing records that a file once had a name. So this weighs when each was made,
/// written and renamed, and how its name compares with that of a file that is known to be rotated.
std::size_t adopt_missed_files(Trace& trace, Notices& notices, Moment now,
                               const std::function<bool(Sighting&)>& is_others_copy);

/// Names the files that may have had the name, where the evidence is too weak to ship them.
void report_doubtful_files(Trace& trace, Notices& notices);

/// Gives marks to files that were rotated before the horizon, since compressing one can make it
/// look new.
void pass_older_files(Trace& trace, Moment now);

/// Whether it has been renamed or compressed since it was written.
bool shows_rotation(const Sighting& file);

/// A file that a pattern has matched under its own name, and that is named like a rotated one of
/// this name. It is null if there is none. The name must have a file.
const Sighting* find_matched_rotation(const Trace& trace);

}  // namespace runnel::tools::follow
