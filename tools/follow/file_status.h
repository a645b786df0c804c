#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace runnel::tools::follow {

/// Nanoseconds since 1970, as a file system tells them.
using FileTime = std::int64_t;

FileTime wall_time();

struct FileStatus {
  enum class Kind : std::uint8_t { absent, regular, directory, other };
  using Id = std::pair<std::uint64_t, std::uint64_t>;

  /// It follows links. If that fails, the kind is `absent`, and errno says why.
  static FileStatus of(const std::string& path);
  static FileStatus of(int fd);

  [[nodiscard]] Id id() const { return {inode, device}; }
  [[nodiscard]] bool is_regular() const { return kind == Kind::regular; }
  [[nodiscard]] bool is_same_file(const FileStatus& other) const {
    return id() == other.id() && born == other.born;
  }
  bool operator==(const FileStatus&) const = default;

  Kind kind = Kind::absent;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
  std::uint32_t links = 0;
  /// It is 0 where the file system does not keep it.
  FileTime born = 0;
  FileTime modified = 0;
  /// A renaming moves this time, and not `modified`.
  FileTime changed = 0;
};

/// Stands in for the kernel's inode numbers and times, which no test can choose.
class Stamps {
 public:
  virtual ~Stamps() = default;
  [[nodiscard]] virtual FileTime now() const = 0;
  virtual void restamp(FileStatus& status) const = 0;
};
/// It holds for the calling thread. With null, the kernel's count again.
void use_stamps(const Stamps* stamps);

// Paths are plain strings here, since a std::filesystem::path is slow to make by the thousand.
inline std::string_view file_name_of(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}
/// With its closing slash.
inline std::string directory_of(std::string_view path) {
  return std::string{path.substr(0, path.rfind('/') + 1)};
}

}  // namespace runnel::tools::follow
