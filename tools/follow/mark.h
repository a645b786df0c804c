#pragma once

#include <runnel/units.h>

#include <vector>

#include "tools/follow/file_content.h"

namespace runnel::tools::follow {

/// A checksum covers so many bytes before its place, or all that there are.
inline constexpr std::size_t checked_bytes = 1_KiB;
/// Probes lie within this much of a file's start.
inline constexpr std::size_t probed_bytes = 64_KiB;

/// The end of a line, and the checksum there.
struct Probe {
  std::uint32_t end = 0;
  std::uint32_t crc = 0;
  bool operator==(const Probe&) const = default;
};
using Probes = std::vector<Probe>;

/// What is stored of one file: how far it is read, and enough to know it again under any name.
struct Mark {
  enum class Role : std::uint8_t {
    /// It has the followed name.
    current,
    rotated,
    /// It was there before, and is known only so that it is never taken for a later one.
    passed,
  };

  /// Whether nothing is known of its content.
  [[nodiscard]] bool is_blank() const { return probes.empty() && offset == 0; }
  /// An inode is used again, so only its time of birth or its content can confirm this.
  [[nodiscard]] bool has_inode_of(const FileStatus& status) const {
    return inode == status.inode && (born == status.born || born == 0 || status.born == 0);
  }
  /// Its file is removed or cut short, so what that inode holds later is never this file.
  void forget_inode() { inode = 0; }
  [[nodiscard]] bool is_up_to_date(const FileStatus& status) const {
    return size == status.size && modified == status.modified;
  }
  /// Whether its file, which was read to the last byte, has been written to without growing.
  [[nodiscard]] bool is_changed_in_place(const FileStatus& status) const {
    return offset > 0 && size == offset && status.size == offset && modified != status.modified;
  }

  std::uint64_t inode = 0;
  FileTime born = 0;
  FileTime modified = 0;
  std::uint64_t size = 0;
  std::uint64_t offset = 0;
  /// The checksum at `offset`.
  std::uint32_t tail_crc = 0;
  /// The running checksum of all that lies before `offset`. A file that was passed over has none,
  /// nor has a mark of version 0.2.0.
  std::uint32_t whole_crc = 0;
  bool has_whole_crc = true;
  Role role = Role::current;
  /// No whole line and no part of one was left when it was last read.
  bool is_read_to_end = false;
  /// It was rotated, has been quiet since, and is read to its end.
  bool is_finished = false;
  /// It was not found. Its mark is kept, since it may come back.
  bool is_lost = false;
  Probes probes;
  /// Where it was last seen, with no links.
  std::string path;
};

/// The checksum at the end of `bytes`.
std::uint32_t checksum_behind(std::string_view bytes);
std::uint32_t checksum_at(FileContent& content, std::uint64_t place);

/// A running checksum leaves zeros out, so that padding need not be read.
std::uint32_t running_checksum(std::string_view bytes, std::uint32_t so_far);
std::uint32_t running_checksum(FileContent& content, std::uint64_t first, std::uint64_t end,
                               std::uint32_t so_far);

/// The probes of a file that starts with `head`. They thin out from line to line.
Probes probes_of(std::string_view head);
/// Whether all of the probes that lie within `head` hold.
bool agrees_with(std::string_view head, const Probes& probes);

/// Whether one of two files can be the start of the other, which takes no reading to tell.
bool may_start_alike(const Probes& one, const Probes& other);

/// How a file's content compares with what a mark knows.
enum class Fit : std::uint8_t { none, shorter, longer, exact };
/// The probes and the last bytes are quick to compare, and the whole takes reading the file.
enum class Compare : std::uint8_t { ends, whole };
Fit fit_of(FileContent& content, const Mark& mark, Compare compare = Compare::ends);

/// Whether `original` starts with all of `copy`, apart from its padding.
bool is_start_of(FileContent& copy, FileContent& original);

}  // namespace runnel::tools::follow
