#pragma once

#include "tools/follow/mark.h"
#include "tools/follow/operand.h"

namespace runnel::tools::follow {

/// A regular file that a survey has come across.
struct Sighting {
  /// These three read the file's start, and throw Unreadable.
  const Probes& probes();
  Packing packing();
  /// Whether it is compressed, and ends before its first line does.
  bool is_only_begun();
  [[nodiscard]] FileContent open() const { return {path, status}; }

  /// It has no links.
  std::string path;
  FileStatus status;
  /// A mark accounts for it.
  bool is_claimed = false;
  /// A followed name or a pattern leads to it.
  bool is_followed = false;
  /// That name was given by itself.
  bool is_given = false;
  std::optional<std::pair<Probes, Packing>> start{};
};

/// The files of the directories that one survey asks for. Each is listed once, and a file with
/// several names is one sighting. A directory's path ends in a slash.
class Listing {
 public:
  struct Directory {
    FileStatus status;
    std::map<std::string, Sighting*, std::less<>> files;
    std::vector<std::string> subdirectories;
    std::vector<Sighting*> unclaimed;
  };

  const Directory& directory(const std::string& path);
  const std::vector<Sighting*>& unclaimed_in(const std::string& path);
  /// `name` with its links resolved, as far as they lead.
  std::string real_path_of(const std::string& name);
  Sighting* at(const std::string& real_path);
  /// The file that a compressed one may be made from, if it is still there.
  const Sighting* plain_form_of(const Sighting& packed);
  /// Whether it holds nothing but the start of such a file, and that one is followed.
  bool is_packed_from_followed(const Sighting& packed);
  /// Whether a file is there, compressed or not.
  bool has_in_any_form(const std::string& real_path);
  /// Among the directories that are listed so far.
  std::vector<Sighting*> with_inode(std::uint64_t inode);
  /// Whether the directory has changed since it was listed, so that a file may have been missed.
  [[nodiscard]] bool is_stale(const std::string& path) const;

 private:
  Sighting* add(const std::string& path);

  std::map<std::string, Directory> directories_;
  std::map<std::string, std::string> real_directories_;
  std::map<FileStatus::Id, Sighting> sightings_;
};

}  // namespace runnel::tools::follow
