#pragma once

#include "tools/follow/survey.h"

namespace runnel::tools::follow {

/// A file that is held open while the broker is away, so that it can be read even if it is removed.
struct KeptFile {
  /// The followed name that led to it.
  std::string name;
  FileContent content;
};
/// They are known by time of birth and inode, so the oldest comes first.
using KeptFiles = std::map<std::pair<FileTime, std::uint64_t>, KeptFile>;

/// Opens the files that the operands lead to now. Returns how many names it has looked at.
std::size_t keep_files_of(const std::vector<Operand>& operands, KeptFiles& kept);

/// Makes a kept file that was removed, and has no mark, one of the lineage's rotated files. Call it
/// after a survey, which may have found a copy of it. A doubt about that is reported.
void adopt_removed_file(FileContent content, Lineage& lineage, Lineages& all, Notices& notices,
                        Moment now);

}  // namespace runnel::tools::follow
