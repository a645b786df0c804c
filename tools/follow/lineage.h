#pragma once

#include <list>

#include "tools/follow/marked_file.h"
#include "tools/follow/notices.h"
#include "tools/follow/place.h"

namespace runnel::tools::follow {

enum class BadLines : std::uint8_t { stop, skip };

struct Line {
  std::string_view text;
  bool is_first = false;
  /// The followed name that it was written under, if a pattern or a directory has led to that.
  std::string_view matched_name;
};

/// Takes a line, or throws invalid_argument, out_of_range or record_too_large.
using Ship = std::function<void(const Line& line)>;

/// The files that have had one followed name. It reads them for as long as they are where the last
/// survey found them, and asks for a survey when they are not.
struct Lineage {
  struct Reading {
    Moment now;
    const Ship& ship;
    BadLines bad_lines;
    Notices& notices;
  };

  /// `stored` is absent for a name that has not been followed before.
  Lineage(std::string followed, std::optional<Place> stored);

  /// Ships some of the new lines, those of older files first. Returns whether more are waiting.
  bool read_some(const Reading& reading);
  [[nodiscard]] Place place() const;
  MarkedFile* current();
  /// Whether no file of it is left.
  [[nodiscard]] bool has_vanished() const;
  /// Every file that had the name before `time` is accounted for.
  void move_horizon(FileTime time);

  std::string name;
  NameHistory history;
  /// Oldest first.
  std::list<MarkedFile> files;
  /// It has no stored place, and has not been surveyed.
  bool is_new = false;
  /// It is new, and the files that were rotated before now are not to be shipped.
  bool is_starting = false;
  bool is_given = false;
  bool is_matched = false;
  /// It was followed before a new pattern matched it, so its older files are not for that to ship.
  bool predates_pattern = false;
  bool needs_survey = true;
  bool is_unsaved = false;
  /// The file that has the name is unreadable, or may be a copy, and has no mark yet.
  bool is_waiting = false;
  /// What the name led to at the last survey, and the directories that a copy may be put in.
  FileStatus surveyed;
  Watched surveyed_directories;
  /// Since when the name has led to that file.
  Moment surveyed_since;
  Moment last_look;
  Moment last_news;
  /// How many more surveys are to look for missed files, since the last may have overlooked one.
  int repeated_searches = 0;
  /// Why a file is held at a line.
  std::string refusal;

 private:
  bool is_disturbed(const FileStatus& named);
  void close_if_done(MarkedFile& file, Moment now);
  bool read_file(MarkedFile& file, const FileStatus& named, const Reading& reading);
  bool ship_line(const MarkedFile& file, std::optional<std::string_view> text,
                 const Reading& reading);
};

}  // namespace runnel::tools::follow
