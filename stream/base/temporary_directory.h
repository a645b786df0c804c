#pragma once

#include <cerrno>
#include <cstdlib>

#include "stream/base/environment.h"
#include "stream/base/errors.h"

namespace runnel {

/// TMPDIR, unchecked, so that a failure to use it can name it.
inline std::filesystem::path temporary_files() { return environment("TMPDIR", "/tmp"); }

/// A new private directory, which is removed with all that it holds.
class TemporaryDirectory {
 public:
  TemporaryDirectory(const std::filesystem::path& parent, const std::string& prefix) {
    std::string name = parent / (prefix + "-XXXXXX");
    if (::mkdtemp(name.data()) == nullptr) throw file_error("make a directory in", parent, errno);
    path_ = std::filesystem::canonical(name);
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace runnel
