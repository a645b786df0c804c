#pragma once

#include <string>
#include <vector>

#include "tools/cli/marked_file.h"

namespace runnel::tools {

/// Whether `path` is named as logrotate and its like name an older `original`: app.log.1,
/// app.log-20260301, app.1.log, app-2026-03-01.log.
bool is_rotated_form(const std::filesystem::path& path, const std::filesystem::path& original);

enum class BadLines : std::uint8_t { stop, skip };

/// Reads the lines of the files that have one name in turn, as they grow, are renamed, or are
/// copied and cut short. A file is known by its content, since inodes are used again.
class FollowedFile {
 public:
  /// `place` is an earlier place(), or empty for the start of the file that has the name now.
  FollowedFile(std::filesystem::path path, std::string_view place, BadLines bad_lines);

  using Visit = std::function<void(std::string_view line, bool is_first)>;
  /// Visits some of the whole lines that are new. If `visit` throws, that line counts as unread,
  /// unless it is invalid and such lines are skipped.
  void read_some(const Visit& visit);
  /// How far it has read.
  [[nodiscard]] std::string place() const;
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  using Mark = MarkedFile::Mark;

  [[nodiscard]] bool is_open(const struct stat& status) const;
  [[nodiscard]] bool has_new_file() const;
  [[nodiscard]] bool is_worth_opening(const std::filesystem::path& file, bool is_rotated,
                                      const std::vector<Mark>& sought) const;
  [[nodiscard]] std::vector<MarkedFile> open_candidates(const std::vector<Mark>& sought) const;
  /// Finds the files of `sought`, and those that have had the name since.
  void survey(std::vector<Mark> sought);
  bool take_in(std::vector<Mark>& sought);
  void visit_line(const MarkedFile& source, std::string_view line, const Visit& visit) const;
  [[nodiscard]] bool is_rewritten(const MarkedFile& source) const;
  bool may_have_missed_a_file();
  [[nodiscard]] bool must_wait(const MarkedFile& source) const;
  void let_go_of_old_files();

  std::filesystem::path path_;
  BadLines bad_lines_;
  /// Oldest first.
  std::vector<MarkedFile> sources_;
  /// A rotated file that was last changed by then is no concern of this one.
  std::int64_t horizon_ns_ = 0;
  std::chrono::steady_clock::time_point next_look_;
  std::filesystem::file_time_type directory_changed_;
  bool directory_was_changing_ = false;
};

}  // namespace runnel::tools
