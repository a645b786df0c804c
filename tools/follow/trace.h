#pragma once

#include "tools/follow/lineage.h"
#include "tools/follow/listing.h"
#include "tools/follow/rotated_names.h"

namespace runnel::tools::follow {

/// What one survey has found out about one lineage.
class Trace {
 public:
  /// Where one of its marks belongs now.
  struct Finding {
    MarkedFile* file = nullptr;
    Sighting* sighting = nullptr;
    /// It is `none` where the file's identity alone has settled it.
    Fit fit = Fit::none;
    /// Its inode is still there, and holds something else.
    bool is_overwritten = false;
    /// Its mark knows only a heading that other files have too, so its own file may be gone.
    bool is_guess = false;
    /// It was empty, and has turned out to be a copy of another file.
    bool is_taken = false;
  };

  Trace(Lineage& traced, Listing& listed);

  /// Takes `path` for where a rotation puts a file of this name.
  void learn(const std::string& path);
  /// Rotation may move files into one.
  void add_subdirectories();
  /// To the closest of the paths that the name has led to since the last survey.
  [[nodiscard]] Kinship kinship_of(const std::string& path) const;
  /// Whether it is one of those paths.
  [[nodiscard]] bool is_home(const std::string& path) const;
  /// Which of those paths it lies beside or below. It is empty if none.
  [[nodiscard]] std::string home_of(const std::string& path) const;
  /// Whether it lies beside one of those paths, or where rotation puts their files.
  [[nodiscard]] bool is_nearby(const std::string& path) const;
  /// The files in `directories` that no mark accounts for.
  [[nodiscard]] std::vector<Sighting*> unclaimed() const;

  Lineage& lineage;
  Listing& listing;
  /// Where the name leads, and the file there.
  std::string home;
  Sighting* named;
  std::string former_home;
  /// Where a rotation would put a file from `home`, if that is known.
  std::string example;
  /// The first is that of `home`.
  std::vector<RotatedNames> forms;
  /// Recent files that a turned link might have led to.
  std::vector<Sighting*> other_releases;
  /// Where its files may be.
  std::set<std::string> directories;
  std::vector<Finding> findings;

  /// The mark of the file that had the name at the last survey, as it was then.
  std::optional<Mark> earlier;
  /// Where that file has gone, if it has been rotated and found.
  const Sighting* anchor = nullptr;
  /// The inodes of its marks before this survey.
  std::set<std::uint64_t> own_inodes;
  /// Other files may have had the name since the last survey.
  bool has_gap = false;
  /// A file that may be one of its own could not be read.
  bool is_hindered = false;

 private:
  void note_turned_link();
  [[nodiscard]] bool continues_numbering(const RotatedNames& form, const std::string& path) const;

  std::vector<std::string> homes_;
};

}  // namespace runnel::tools::follow
