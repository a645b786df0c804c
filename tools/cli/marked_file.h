#pragma once

#include <sys/stat.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "stream/base/descriptor.h"

namespace runnel::tools {

/// A program may go on writing to a file for this long after it was renamed.
inline constexpr std::chrono::seconds quiet_time{5};

/// One open file of lines that may grow, and how far it is read.
struct MarkedFile {
  /// Exactly as stored.
  struct Mark {
    std::uint64_t inode = 0;
    std::uint64_t offset = 0;
    /// Of the start of its first line, and of the bytes just before `offset`.
    std::uint32_t head_bytes = 0;
    std::uint32_t head_crc = 0;
    std::uint32_t tail_crc = 0;
    std::uint32_t is_rotated = 0;
  };

  /// Nothing unless there is a regular file.
  static std::optional<MarkedFile> open(const std::filesystem::path& path);

  [[nodiscard]] std::uint64_t size() const { return status.st_size; }
  [[nodiscard]] std::int64_t changed_ns() const;
  [[nodiscard]] std::string read(std::uint64_t position, std::size_t bytes) const;
  [[nodiscard]] bool starts_like(const Mark& other) const;
  [[nodiscard]] bool continues(const Mark& other) const;
  [[nodiscard]] bool is_start_of(const MarkedFile& other) const;
  [[nodiscard]] bool may_be_copy_of(const MarkedFile& original) const;
  void note_head();
  void pass_hole();
  void keep_mark_within();
  /// Moves the mark past each line that `visit` takes. Returns whether it has found one.
  bool read_lines(bool is_finished, const std::function<void(std::string_view)>& visit);

  Descriptor fd;
  std::filesystem::path name;
  struct stat status{};
  Mark mark;
  std::chrono::steady_clock::time_point last_growth = std::chrono::steady_clock::now();
  /// Its size when it last had no further whole line.
  std::uint64_t searched = 0;
};

}  // namespace runnel::tools
