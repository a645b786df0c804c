#pragma once

#include <map>
#include <set>

#include "tools/follow/file_status.h"

namespace runnel::tools::follow {

/// Paths whose change calls for a new survey, as they were before the last one read them.
using Watched = std::map<std::string, FileStatus>;

bool has_changed(const Watched& watched);

/// A file, a directory or a pattern, as it was given. Its links are not resolved.
class Operand {
 public:
  /// Throws invalid_argument for what can never be followed, such as a pipe.
  explicit Operand(const std::string& given);

  [[nodiscard]] const std::string& path() const { return path_; }
  /// A path that is missing counts as a file until it turns out to be a directory.
  [[nodiscard]] bool is_one_file() const;

  struct Expansion {
    std::set<std::string> names;
    /// What is wrong with the directories that could not be read.
    std::set<std::string> problems;
  };
  /// The names that a pattern or a directory stands for now. Not all of them need be files.
  [[nodiscard]] Expansion expand(Watched& watched) const;

 private:
  std::string path_;
  bool is_pattern_ = false;
  bool has_closing_slash_ = false;
};

}  // namespace runnel::tools::follow
