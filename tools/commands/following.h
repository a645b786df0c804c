#pragma once

#include <runnel/writer_options.h>

#include "tools/commands/commands.h"
#include "tools/commands/line_format.h"
#include "tools/follow/lineage.h"

namespace runnel::tools {

struct Following {
  std::string topic;
  std::vector<std::string> files;
  /// Empty takes the host's name.
  std::string source;
  WriterOptions writer;
  follow::BadLines bad_lines = follow::BadLines::stop;
};

/// Runs until it is interrupted or fails, and returns the exit status.
int follow_files(const Target& target, const Following& following, const LineFormat& format);

}  // namespace runnel::tools
