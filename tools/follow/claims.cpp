#include "tools/follow/claims.h"

#include <algorithm>

namespace runnel::tools::follow {
namespace {

using Finding = Trace::Finding;

class Claims {
 public:
  Claims(Listing& listing, Notices& notices) : listing_{listing}, notices_{notices} {}

  void by_inode(Trace& trace) {
    for (Finding& finding : trace.findings) {
      if (finding.sighting == nullptr && !finding.file->mark.is_blank()) find_inode(trace, finding);
    }
  }

  /// A file that was empty when last seen may be gone, but its copy can be known by what it holds.
  void removed_blank_by_content(Trace& trace) {
    for (MarkedFile& file : trace.lineage.files) {
      if (!file.mark.is_blank() || !file.open_content || file.open_content->status().links > 0)
        continue;
      note_probes(file);
      by_content(trace, Kinship::none, Fit::longer);
      as_rewritten(trace);
    }
  }

  void widen_search(Trace& trace) {
    const bool is_undisturbed =
        trace.earlier && trace.named != nullptr &&
        trace.earlier->has_inode_of(trace.named->status) &&
        (trace.earlier->is_up_to_date(trace.named->status) ||
         (trace.earlier->offset >= probed_bytes && trace.findings.back().sighting == trace.named));
    const bool is_only_a_match = trace.lineage.is_new && !trace.lineage.is_given &&
                                 (trace.named == nullptr || trace.named->is_claimed);
    if (is_undisturbed || is_only_a_match) return;
    trace.add_subdirectories();
    by_inode(trace);
  }

  void blank_by_inode(Trace& trace) {
    for (Finding& finding : trace.findings) {
      const MarkedFile& file = *finding.file;
      if (!file.mark.is_blank()) continue;
      for (Sighting* const sighting : listing_.with_inode(file.mark.inode)) {
        const bool is_certain = file.mark.born != 0 || file.open_content;
        if (!file.mark.has_inode_of(sighting->status) ||
            is_asked_for(trace, file.mark, *sighting) ||
            (!is_certain && trace.kinship_of(sighting->path) == Kinship::none))
          continue;
        finding.is_taken = sighting->is_claimed;
        if (!finding.is_taken) take(finding, *sighting, Fit::none);
        break;
      }
    }
  }

  /// A file that was cut short and given its heading again still fits its mark. It is given away
  /// by a new copy that fits too, and goes on differently.
  void check_for_same_heading(Trace& trace) {
    if (!trace.earlier || trace.earlier->is_blank() || trace.earlier->offset >= probed_bytes)
      return;
    Finding& finding = trace.findings.back();
    if (finding.sighting == nullptr || finding.sighting != trace.named ||
        trace.earlier->is_up_to_date(trace.named->status))
      return;
    for (Sighting* const copy : trace.unclaimed()) {
      const Kinship kinship = trace.kinship_of(copy->path);
      if ((kinship == Kinship::none && trace.forms[0].example_keeps_name()) || copy->is_given ||
          is_being_packed(*copy) ||
          copy->status.modified < std::max(trace.earlier->modified, trace.lineage.history.horizon))
        continue;
      const Fit found = fit(trace, *copy, *trace.earlier);
      if (found < Fit::longer) continue;
      // A copy of the bare heading may be all that is left of several rotations.
      if (found == Fit::exact && kinship >= Kinship::numbered) trace.has_gap = true;
      if (found == Fit::exact || is_part_of(*copy, *trace.named)) continue;
      trace.has_gap = true;
      if (kinship < Kinship::numbered) continue;
      trace.named->is_claimed = false;
      finding = {.file = finding.file, .is_overwritten = true};
      by_content(trace, Kinship::numbered, Fit::longer);
      return;
    }
  }

  /// Takes the files that are at least `least` akin and fit at least so well.
  void by_content(Trace& trace, Kinship least, Fit least_fit) {
    std::vector<Finding*> open;
    for (Finding& finding : trace.findings) {
      if (finding.sighting == nullptr && !finding.file->mark.is_blank()) open.push_back(&finding);
    }
    if (open.empty()) return;
    if (trace.named != nullptr) attempt(trace, *trace.named, [&] { trace.named->probes(); });
    // A mark that knows little fits many files, so it chooses last.
    std::ranges::reverse(open);
    std::ranges::stable_sort(open, std::greater{},
                             [](const Finding* finding) { return finding->file->mark.offset; });
    std::vector<Sighting*> candidates = trace.unclaimed();
    std::erase_if(candidates, [&](const Sighting* candidate) {
      const bool is_plain = without_packing_suffix(candidate->path) == candidate->path;
      return (candidate == trace.named && is_plain) || trace.kinship_of(candidate->path) < least ||
             is_being_packed(*candidate);
    });
    // Of files that fit equally well, the first is taken.
    std::ranges::sort(candidates, {}, [](const Sighting* file) { return file->status.modified; });
    std::ranges::stable_partition(candidates, [&](const Sighting* file) {
      return trace.kinship_of(file->path) >= Kinship::learned;
    });
    for (Finding* const finding : open) choose(trace, *finding, candidates, least_fit);
  }

  /// An editor or rsync puts a new file with the same start in the old one's place.
  void as_rewritten(Trace& trace) {
    if (trace.named == nullptr || trace.named->is_claimed) return;
    const auto last = std::find_if(trace.findings.rbegin(), trace.findings.rend(),
                                   [](const Finding& one) { return !one.file->mark.is_blank(); });
    if (last == trace.findings.rend() || last->sighting != nullptr) return;
    MarkedFile& file = *last->file;
    if (file.mark.role != Mark::Role::current && file.mark.path != trace.home) return;
    if (was_seen_to_go(trace, file.mark)) return;
    const Fit found = fit(trace, *trace.named, file.mark);
    if (found < Fit::longer) return;
    attempt(trace, *trace.named, [&] {
      FileContent successor = trace.named->open();
      if (!file.open_content || last->is_overwritten || is_start_of(*file.open_content, successor))
        take(*last, *trace.named, found);
    });
    last->is_guess = last->sighting != nullptr && !file.open_content &&
                     is_only_a_heading(trace, file.mark, *trace.named);
  }

  [[nodiscard]] bool has_met_move() const { return has_met_move_; }

 private:
  /// A compressed form may not be whole while the plain one is there.
  bool is_being_packed(const Sighting& file) { return listing_.plain_form_of(file) != nullptr; }

  /// Whether an earlier survey found that its file had left the name, or was cut short. Whatever
  /// has come under the name since is new, however it starts. A turned link alone is no such thing.
  static bool was_seen_to_go(const Trace& trace, const Mark& mark) {
    return mark.is_lost || (mark.role != Mark::Role::current && trace.former_home == trace.home);
  }

  /// Whether `file` has come under the name after the mark's own was seen to leave it. A copy of
  /// that would have been found then, but a file that was only moved away can be compressed later.
  static bool is_successor(const Trace& trace, const Mark& mark, const Sighting& file) {
    if (mark.path != trace.home || !was_seen_to_go(trace, mark)) return false;
    if (&file == trace.named) return true;
    const bool is_plain = without_packing_suffix(file.path) == file.path;
    return !trace.lineage.history.is_search_due && (is_plain || mark.inode == 0);
  }

  /// A file that was passed over as a precaution is shipped once the user asks for it.
  static bool is_asked_for(const Trace& trace, const Mark& mark, const Sighting& file) {
    return mark.role == Mark::Role::passed && file.is_followed &&
           (file.is_given || trace.kinship_of(file.path) < Kinship::learned);
  }

  void find_inode(const Trace& trace, Finding& finding) {
    MarkedFile& file = *finding.file;
    for (Sighting* const sighting : listing_.with_inode(file.mark.inode)) {
      if (sighting->is_claimed || !file.mark.has_inode_of(sighting->status) ||
          is_asked_for(trace, file.mark, *sighting))
        continue;
      if (file.mark.is_up_to_date(sighting->status) || still_holds(file, *sighting))
        return take(finding, *sighting, Fit::none);
      finding.is_overwritten = true;
    }
  }

  void note_probes(MarkedFile& file) try {
    file.mark.probes = probes_of(file.open_content->read(0, probed_bytes));
  } catch (const Unreadable& problem) {
    notices_.say_once(problem.what(), file.status.born);
  }

  bool still_holds(MarkedFile& file, const Sighting& sighting) try {
    // A growing log cannot be read whole at each look, but a small one can when it is opened.
    constexpr std::uint64_t most_read_at_opening = 16_MiB;
    const bool is_suspect = file.mark.is_changed_in_place(sighting.status) ||
                            (!file.open_content && file.mark.offset <= most_read_at_opening);
    const Compare compare = is_suspect ? Compare::whole : Compare::ends;
    if (file.open_content && file.status.is_same_file(sighting.status) &&
        file.open_content->packing() == Packing::plain)
      return fit_of(*file.open_content, file.mark, compare) >= Fit::longer;
    FileContent content = sighting.open();
    return fit_of(content, file.mark, compare) >= Fit::longer;
  } catch (const Moved&) {
    has_met_move_ = true;
    return true;
  } catch (const Unreadable&) {
    // It is checked again, and reported, when it is read.
    return true;
  }

  void choose(Trace& trace, Finding& finding, const std::vector<Sighting*>& candidates,
              Fit least_fit) {
    Sighting* best = nullptr;
    Fit best_fit = Fit::none;
    for (Sighting* const candidate : candidates) {
      if (candidate->is_claimed || !may_be_copy(trace, finding, *candidate)) continue;
      const Fit found = fit(trace, *candidate, finding.file->mark);
      if (found < least_fit || !may_take(trace, finding, *candidate, found)) continue;
      if (is_lookalike(trace, finding, *candidate, found)) continue;
      if (best != nullptr && !is_better(*candidate, found, *best, best_fit, finding.file->mark))
        continue;
      best = candidate;
      best_fit = found;
    }
    if (best == nullptr) return;
    take(finding, *best, best_fit);
    const Mark& mark = finding.file->mark;
    finding.is_guess = is_only_a_heading(trace, mark, *best);
  }

  /// Whether a file other than `chosen` starts with all that `mark` knows, or has done so.
  bool is_only_a_heading(Trace& trace, const Mark& mark, const Sighting& chosen) {
    if (mark.offset >= probed_bytes) return false;
    const auto has_fitted = [&](const MarkedFile& other) {
      return &other.mark != &mark && other.mark.probes.size() >= mark.probes.size() &&
             may_start_alike(other.mark.probes, mark.probes);
    };
    const auto fits = [&](Sighting* other) {
      return other != nullptr && other != &chosen && !is_being_packed(*other) &&
             is_written_since(*other, mark.modified) && fit(trace, *other, mark) >= Fit::longer;
    };
    return std::ranges::any_of(trace.lineage.files, has_fitted) || fits(trace.named) ||
           std::ranges::any_of(trace.unclaimed(), fits);
  }

  /// Whether `candidate`, which fits the mark, may share only a heading with its file.
  bool is_lookalike(Trace& trace, const Finding& finding, const Sighting& candidate, Fit found) {
    MarkedFile& file = *finding.file;
    if (file.mark.offset >= probed_bytes || found == Fit::shorter) return false;
    // With nothing but a heading to go by, the name must speak for it. If not, it is reported.
    const Kinship kinship = trace.kinship_of(candidate.path);
    const bool is_stranger = kinship == Kinship::none ||
                             (kinship == Kinship::loose && !trace.forms[0].example_keeps_name());
    if (is_stranger && !candidate.is_followed &&
        without_packing_suffix(candidate.path) != file.mark.path &&
        is_only_a_heading(trace, file.mark, candidate))
      return true;
    if (found == Fit::exact) return false;
    if (kinship < Kinship::numbered && !candidate.is_followed &&
        has_rival(trace, file.mark, candidate))
      return true;
    if (file.mark.role != Mark::Role::current && file.mark.is_read_to_end &&
        trace.named != nullptr && trace.named != &candidate && is_part_of(candidate, *trace.named))
      return true;
    if (file.mark.role == Mark::Role::current || !file.open_content || finding.is_overwritten)
      return false;
    // A rotated file that is still open shows all that it ever held.
    bool has_more = false;
    attempt(trace, candidate, [&] {
      FileContent content = candidate.open();
      has_more = !is_start_of(content, *file.open_content);
    });
    return has_more;
  }

  /// Whether a file that is named as well, but in another form, fits the mark too. Rotation gives
  /// names of one form, so one of the two is a neighbour.
  bool has_rival(Trace& trace, const Mark& mark, const Sighting& candidate) {
    const RotatedNames form{trace.home, candidate.path};
    const Kinship kinship = trace.kinship_of(candidate.path);
    return std::ranges::any_of(trace.unclaimed(), [&](Sighting* other) {
      return other != &candidate && other != trace.named && !form.is_like_example(other->path) &&
             trace.kinship_of(other->path) >= kinship && is_written_since(*other, mark.modified) &&
             fit(trace, *other, mark) >= Fit::longer;
    });
  }

  bool is_better(const Sighting& one, Fit its_fit, const Sighting& other, Fit others_fit,
                 const Mark& mark) {
    if (mark.is_finished || its_fit == Fit::shorter || others_fit == Fit::shorter)
      return its_fit > others_fit;
    // Of two copies of a file, one may have been made before it was complete.
    return is_part_of(other, one) && !is_part_of(one, other);
  }

  /// Another program's file may start with the same lines, so there must be a sign of copying.
  static bool may_be_copy(const Trace& trace, const Finding& finding, const Sighting& candidate) {
    const Mark& mark = finding.file->mark;
    if (!is_written_since(candidate, std::min(mark.born, mark.modified)) ||
        is_asked_for(trace, mark, candidate))
      return false;
    if (is_successor(trace, mark, candidate)) return false;
    const Kinship kinship = trace.kinship_of(candidate.path);
    // The files of another release have the same names, and may have the same heading.
    if (!candidate.path.starts_with(directory_of(mark.path)) && !trace.is_nearby(candidate.path) &&
        mark.offset < probed_bytes && !finding.file->open_content)
      return false;
    if (kinship >= Kinship::learned) return true;
    if (mark.is_lost || candidate.is_given || candidate.status.changed < mark.modified ||
        (candidate.status.born != 0 && candidate.status.born < mark.born))
      return false;
    if (without_packing_suffix(candidate.path) != candidate.path) return true;
    if (!finding.is_overwritten) return false;
    // Where all files have one heading, a name of another form than before speaks against it.
    const bool has_heading = trace.named != nullptr && trace.named->start && !mark.probes.empty() &&
                             std::ranges::count(trace.named->start->first, mark.probes[0]) > 0;
    if (has_heading && mark.offset < probed_bytes && !trace.example.empty() &&
        kinship < Kinship::loose)
      return false;
    return kinship != Kinship::none || mark.probes.size() > 1 || candidate.status.born == 0 ||
           candidate.status.born >= mark.modified;
  }

  static bool may_take(const Trace& trace, const Finding& finding, Sighting& candidate, Fit found) {
    const Mark& mark = finding.file->mark;
    if (found == Fit::shorter) return may_lack_its_end(trace, finding, candidate);
    if (!is_written_since(candidate, mark.modified)) return false;
    // What is left of a file that was read to its end cannot hold more than that.
    return found == Fit::exact || (mark.role != Mark::Role::passed && !mark.is_finished &&
                                   (!mark.is_lost || mark.role == Mark::Role::current));
  }

  /// Only its start can be compared, so a later file with the same heading must be ruled out.
  static bool may_lack_its_end(const Trace& trace, const Finding& finding, Sighting& candidate) {
    const Mark& mark = finding.file->mark;
    // The open file has more than this part of it.
    if (finding.file->open_content && !finding.is_overwritten) return false;
    // A file that the name has led to is a log of its own.
    if (trace.is_home(candidate.path)) return false;
    const FileStatus& status = candidate.status;
    const bool is_from_before =
        (status.born != 0 && status.born < mark.modified) || status.modified < mark.modified;
    const bool is_end_probed = !candidate.probes().empty() &&
                               std::ranges::count(mark.probes, candidate.probes().back()) > 0;
    if (mark.role != Mark::Role::current)
      return mark.role == Mark::Role::rotated && is_from_before && is_end_probed;
    if (is_from_before || !finding.is_overwritten) return is_from_before;
    // Rotation removes the oldest files first, so while an older one is left, so is the copy.
    // One in another release shows nothing of the kind.
    const auto is_left = [&](const Finding& other) {
      return other.sighting != nullptr && !other.is_guess &&
             other.file->mark.role == Mark::Role::rotated &&
             trace.home_of(other.sighting->path) == mark.path;
    };
    constexpr FileTime time_to_finish_copy = 1'000'000'000;
    return is_end_probed || std::ranges::any_of(trace.findings, is_left) ||
           ((candidate.packing() != Packing::plain || status.born == 0 || mark.born == 0) &&
            (mark.modified == 0 || status.modified - mark.modified < time_to_finish_copy));
  }

  /// Some programs that hand a file's time on to its copy keep only the seconds.
  static bool is_written_since(const Sighting& file, FileTime time) {
    constexpr FileTime second = 1'000'000'000;
    return file.status.modified >=
           (file.status.modified % second == 0 ? time - time % second : time);
  }

  Fit fit(Trace& trace, Sighting& candidate, const Mark& mark) {
    Fit found = Fit::none;
    attempt(trace, candidate, [&] {
      if (!may_start_alike(candidate.probes(), mark.probes)) return;
      FileContent content = candidate.open();
      found = fit_of(content, mark, Compare::whole);
    });
    return found;
  }

  bool is_part_of(const Sighting& copy, const Sighting& original) try {
    FileContent one = copy.open();
    FileContent other = original.open();
    return is_start_of(one, other);
  } catch (const Unreadable&) {
    has_met_move_ = true;
    return true;
  }

  void attempt(Trace& trace, const Sighting& file, const auto& work) try {
    work();
  } catch (const Moved&) {
    has_met_move_ = trace.is_hindered = true;
  } catch (const Unreadable& problem) {
    if (&file == trace.named || trace.kinship_of(file.path) < Kinship::numbered) return;
    notices_.say_once(problem.what(), file.status.born);
    trace.is_hindered = true;
  }

  static void take(Finding& finding, Sighting& sighting, Fit found) {
    finding.sighting = &sighting;
    finding.fit = found;
    sighting.is_claimed = true;
  }

  Listing& listing_;
  Notices& notices_;
  bool has_met_move_ = false;
};

}  // namespace

// Each step is done for all lineages before the next, so that the surer claim to a file wins.
bool claim_files(std::deque<Trace>& traces, Listing& listing, Notices& notices) {
  Claims claims{listing, notices};
  // Where names give no hint, the lineage that knows most of its file must choose first.
  std::vector<Trace*> by_knowledge;
  by_knowledge.reserve(traces.size());
  for (Trace& trace : traces) by_knowledge.push_back(&trace);
  std::ranges::stable_sort(by_knowledge, std::greater{}, [](const Trace* trace) {
    return trace->earlier ? trace->earlier->probes.size() : 0;
  });
  const auto for_all = [&](auto step, auto... arguments) {
    for (Trace* const trace : by_knowledge) (claims.*step)(*trace, arguments...);
  };
  for_all(&Claims::by_inode);
  for_all(&Claims::widen_search);
  for_all(&Claims::by_content, Kinship::numbered, Fit::longer);
  for_all(&Claims::check_for_same_heading);
  for_all(&Claims::by_content, Kinship::stem, Fit::longer);
  for_all(&Claims::as_rewritten);
  for_all(&Claims::by_content, Kinship::none, Fit::longer);
  // A copy lacks the lines that were written just before the original was cut short.
  for_all(&Claims::by_content, Kinship::stem, Fit::shorter);
  for_all(&Claims::removed_blank_by_content);
  for_all(&Claims::blank_by_inode);
  return !claims.has_met_move();
}

}  // namespace runnel::tools::follow
