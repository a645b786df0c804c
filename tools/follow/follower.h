#pragma once

#include "tools/follow/kept_files.h"
#include "tools/follow/place_store.h"

namespace runnel::tools::follow {

/// Follows files, directories and patterns. It hands over their new lines, and sets the bookmarks
/// that must be committed with them. A fault of a file is told, and never thrown.
class Follower {
 public:
  struct Options {
    std::vector<std::string> operands;
    /// Whose places these are.
    std::string source;
    BadLines bad_lines = BadLines::stop;
  };

  /// Throws invalid_argument for an operand that can never be followed.
  Follower(const Options& options, Bookmarks& bookmarks, std::function<void(std::string_view)> say);

  /// Goes back to the stored places. Call it first, and after a look or its commit has failed.
  void resume();
  /// Takes files that were opened between two looks. Those that are removed are shipped too.
  void keep(KeptFiles files);
  /// Ships one commit's worth of lines at most. Returns whether more are waiting. Throws what the
  /// bookmarks throw, and invalid_argument once bad lines have stopped every file.
  bool look(Moment now, const Ship& ship);

 private:
  struct Pattern {
    Matches matches;
    bool is_first_run = false;
  };

  [[nodiscard]] bool is_survey_due(Moment now);
  void survey(Moment now);
  void gather_names(Watched& watched);
  void gather_matches(const Operand& operand, Watched& watched, std::set<std::string>& matched);
  Lineage& lineage_of(const std::string& name);
  void return_kept_files_to_marks();
  void adopt_kept_files(Moment now);
  void drop_lineages();
  bool read_lineages(Moment now, const Ship& ship);
  void save(Lineage& lineage);
  void check_refusals();

  std::vector<Operand> operands_;
  BadLines bad_lines_;
  Bookmarks& bookmarks_;
  std::string source_;
  Notices notices_;
  std::optional<PlaceStore> store_;
  Lineages lineages_;
  std::map<std::string, Pattern> patterns_;
  /// Matched names that have no stored place, so that the broker is asked once.
  std::set<std::string> without_place_;
  /// The files that were open before resume(), or were handed over since the last survey.
  KeptFiles kept_;
  Watched watched_;
  /// The name whose turn it is, so that a busy file cannot starve the rest.
  std::string next_name_;
  std::size_t bookmarks_set_ = 0;
  Moment earliest_survey_;
  Moment latest_survey_;
  Moment next_watch_;
};

}  // namespace runnel::tools::follow
