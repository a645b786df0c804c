#pragma once

#include <sys/mman.h>

#include <fstream>

#include "stream/base/descriptor.h"
#include "stream/base/errors.h"

namespace runnel::tools {

/// A copy of a file in this process's memory, under a path of its own.
class KeptFile {
 public:
  explicit KeptFile(std::filesystem::path original) : original_{std::move(original)} { renew(); }

  void renew() const {
    const std::ifstream original{original_, std::ios::binary};
    if (!(std::ofstream{path(), std::ios::binary} << original.rdbuf() << std::flush))
      throw file_error("keep a copy of", original_, errno);
  }

  [[nodiscard]] std::filesystem::path path() const {
    return fmt::format("/proc/self/fd/{}", memory_.get());
  }

 private:
  std::filesystem::path original_;
  Descriptor memory_{::memfd_create("runnel", MFD_CLOEXEC)};
};

}  // namespace runnel::tools
