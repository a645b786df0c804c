#include "stream/small_files.h"

#include <fcntl.h>
#include <runnel/units.h>
#include <sys/stat.h>

#include <fstream>

#include "stream/descriptor.h"
#include "stream/errors.h"

namespace runnel {

std::optional<std::string> read_small_file(const std::filesystem::path& path) {
  std::ifstream file{path, std::ios::binary};
  if (!file && errno == ENOENT) return std::nullopt;
  std::string text(8_KiB, '\0');
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  if (!file.is_open() || file.bad()) throw file_error("read", path, errno);
  return text;
}

void overwrite_file(const std::filesystem::path& path, std::string_view text, mode_t mode) {
  const Descriptor fd{::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, mode)};
  if (!fd || ::fchmod(fd.get(), mode) != 0 ||
      ::write(fd.get(), text.data(), text.size()) != std::ssize(text) ||
      ::ftruncate(fd.get(), std::ssize(text)) != 0) {
    throw file_error("write", path, errno);
  }
}

void sync_path(const std::filesystem::path& path) {
  const Descriptor fd{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!fd || ::fsync(fd.get()) != 0) throw file_error("sync", path, errno);
}

void make_directories(const std::filesystem::path& path) {
  if (std::filesystem::exists(path)) return;
  make_directories(path.parent_path());
  std::filesystem::create_directory(path);
  sync_path(path.parent_path());
}

}  // namespace runnel
