#pragma once

#include <deque>

#include "tools/follow/trace.h"

namespace runnel::tools::follow {

using Lineages = std::map<std::string, Lineage>;

/// One look at all the directories in question, which settles which file each mark stands for and
/// gives marks to new files. It covers all lineages, so that no file is in two.
class Survey {
 public:
  Survey(Lineages& lineages, Notices& notices, Moment now);

  /// Returns false if files were being moved meanwhile, so that a new survey would do better.
  bool find_files();
  /// Applies what was found to the lineages.
  void conclude(Watched& watched);
  /// Whether something is to be decided by a later survey, even if nothing changes.
  [[nodiscard]] bool is_provisional() const { return is_provisional_; }

 private:
  /// What has become of a lineage's known files.
  struct Outcome {
    void note_kept(const Trace& trace, const Trace::Finding& finding);

    /// The homes that have a known rotated file left.
    std::set<std::string> vouched_homes;
    bool has_lost_any = false;
    bool has_kept_rotated = false;
    bool has_named_loss = false;
    bool has_lost_blank = false;
  };

  [[nodiscard]] bool is_stale(const Trace& trace) const;
  [[nodiscard]] bool was_away(const Lineage& lineage) const;
  Outcome apply_findings(Trace& trace);
  void attach(Trace& trace, const Trace::Finding& finding);
  void part_with(Trace& trace, const Trace::Finding& finding, Outcome& outcome);
  void learn_from_anchor(Trace& trace);
  void drop_removed_copies(Trace& trace);
  void adopt_named_file(Trace& trace);
  const Trace* owner_of_original(const Trace& trace, Sighting& file, Kinship least);
  bool may_be_copy(const Trace& trace);
  void index_file(const Trace& trace, MarkedFile& file);
  void fill_gap(Trace& trace, const Outcome& outcome);
  void report_broken_trail(const Trace& trace, const Outcome& outcome, std::size_t missed);
  void report_unseen_rotation(const Trace& trace);
  void finish(Trace& trace, Watched& watched);

  Notices& notices_;
  Moment now_;
  Listing listing_;
  std::deque<Trace> traces_;
  /// The known files, by the checksum of their first line.
  std::multimap<std::uint32_t, std::pair<const Trace*, MarkedFile*>> by_first_line_;
  bool is_provisional_ = false;
};

}  // namespace runnel::tools::follow
