#include "tools/follow/survey.h"

#include <algorithm>
#include <ranges>

#include "stream/base/errors.h"
#include "tools/follow/claims.h"
#include "tools/follow/missed_files.h"

namespace runnel::tools::follow {
namespace {

using Role = Mark::Role;

std::uint32_t first_line_of(const Probes& probes) { return probes.empty() ? 0 : probes[0].crc; }

/// A file that was passed over may be a mere neighbour.
bool is_rotation_of(const Trace& trace, const Mark& mark) {
  return mark.role != Role::passed || trace.kinship_of(mark.path) >= Kinship::learned;
}

/// A file that still waits for its mark must count as a missed one, if it is rotated first.
FileTime accounted_until(const Trace& trace) {
  const FileStatus& named = trace.named->status;
  if (!trace.lineage.is_waiting) return named.changed;
  return named.born == 0 ? named.modified : std::min(named.born, named.modified);
}

/// The horizon covers the files that this forgets.
void forget_old_files(Lineage& lineage) {
  // While nothing of it is there, its file system may only be unmounted.
  if (lineage.has_vanished()) return;
  constexpr std::size_t most_lost = 4;
  constexpr std::size_t most_plain = 100;
  constexpr std::size_t most_packed = 4;
  std::size_t lost = 0;
  std::size_t plain = 0;
  std::size_t packed = 0;
  const auto is_needed = [&](const MarkedFile& file) {
    const Mark& mark = file.mark;
    if (mark.is_lost) return !mark.is_blank() && ++lost <= most_lost;
    if (file.is_followed || mark.modified >= lineage.history.horizon ||
        (!mark.is_finished && mark.role != Role::passed))
      return true;
    return without_packing_suffix(mark.path) == mark.path ? ++plain <= most_plain
                                                          : ++packed <= most_packed;
  };
  for (auto file = lineage.files.end(); file != lineage.files.begin();) {
    if (!is_needed(*--file)) file = lineage.files.erase(file);
  }
}

}  // namespace

void Survey::Outcome::note_kept(const Trace& trace, const Trace::Finding& finding) {
  if (finding.is_guess) {
    has_lost_any = true;
  } else if (is_rotation_of(trace, finding.file->mark)) {
    // Rotation in one release removes nothing from another.
    const std::string& path = finding.sighting->path;
    const std::string home = trace.home_of(path);
    has_kept_rotated = has_kept_rotated || !home.empty() || trace.is_nearby(path);
    if (path != home) vouched_homes.insert(home);
  }
}

Survey::Survey(Lineages& lineages, Notices& notices, Moment now) : notices_{notices}, now_{now} {
  for (auto& [name, lineage] : lineages) traces_.emplace_back(lineage, listing_);
}

bool Survey::is_stale(const Trace& trace) const {
  return std::ranges::any_of(trace.directories,
                             [&](const std::string& path) { return listing_.is_stale(path); });
}

bool Survey::was_away(const Lineage& lineage) const {
  return now_ - lineage.last_look > quiet_time;
}

bool Survey::find_files() {
  const auto may_have_overlooked = [&](const Trace& trace) {
    const auto is_unfound = [](const Trace::Finding& finding) {
      return finding.sighting == nullptr && !finding.is_taken && !finding.file->mark.is_lost;
    };
    return std::ranges::any_of(trace.findings, is_unfound) && is_stale(trace);
  };
  return claim_files(traces_, listing_, notices_) &&
         std::ranges::none_of(traces_, may_have_overlooked);
}

void Survey::conclude(Watched& watched) {
  std::map<const Trace*, Outcome> outcomes;
  for (Trace& trace : traces_) outcomes[&trace] = apply_findings(trace);
  for (const Trace& trace : traces_) {
    for (MarkedFile& file : trace.lineage.files) index_file(trace, file);
  }
  for (Trace& trace : traces_) drop_removed_copies(trace);
  // A pattern may match a rotated file, which belongs to the name that it was written under.
  for (const bool is_new : {false, true}) {
    std::vector<Trace*> group;
    for (Trace& trace : traces_) {
      if (trace.lineage.is_new == is_new) group.push_back(&trace);
    }
    // An original is older than its copy.
    std::ranges::stable_sort(group, {}, [](const Trace* trace) {
      const Sighting* const file = trace->named;
      return file == nullptr ? std::pair<FileTime, std::size_t>{}
                             : std::pair{file->status.born, file->path.size()};
    });
    for (Trace* const trace : group) adopt_named_file(*trace);
    for (Trace* const trace : group) fill_gap(*trace, outcomes[trace]);
  }
  for (Trace& trace : traces_) {
    if (trace.has_gap && !trace.lineage.is_starting) report_doubtful_files(trace, notices_);
  }
  for (Trace& trace : traces_) finish(trace, watched);
}

// A file that was opened while it was empty may have been a copy, which is compressed by now.
void Survey::drop_removed_copies(Trace& trace) {
  for (MarkedFile& file : trace.lineage.files) {
    if (!file.open_content || file.status.links > 0 || file.mark.offset > 0) continue;
    const auto is_its_original = [&](const auto& entry) {
      const auto& [owner, original] = entry.second;
      return owner != &trace && !original->mark.is_lost &&
             (owner->kinship_of(file.mark.path) != Kinship::none ||
              without_packing_suffix(original->mark.path) == file.mark.path) &&
             is_start_of(*file.open_content, original->content());
    };
    const auto [first, last] = by_first_line_.equal_range(first_line_of(file.mark.probes));
    std::ignore = attempt([&, from = first, to = last] {
      file.mark.is_lost = std::any_of(from, to, is_its_original);
    });
    if (file.mark.is_lost) file.open_content.reset();
  }
}

void Survey::index_file(const Trace& trace, MarkedFile& file) {
  if (!file.mark.is_lost && file.status.size > 0)
    by_first_line_.emplace(first_line_of(file.mark.probes), std::pair{&trace, &file});
}

Survey::Outcome Survey::apply_findings(Trace& trace) {
  Lineage& lineage = trace.lineage;
  Outcome outcome;
  bool is_undisturbed = false;
  const MarkedFile* holder = nullptr;
  std::set<const MarkedFile*> dropped;
  for (const Trace::Finding& finding : trace.findings) {
    MarkedFile& file = *finding.file;
    const bool was_current = file.mark.role == Role::current;
    if (finding.is_taken) {
      dropped.insert(&file);
    } else if (finding.sighting == nullptr) {
      part_with(trace, finding, outcome);
    } else if (finding.sighting != trace.named) {
      if (was_current) trace.anchor = finding.sighting;
      if (was_current) file.mark.role = Role::rotated;
      outcome.note_kept(trace, finding);
      attach(trace, finding);
    } else if (file.mark.is_blank() || file.mark.role == Role::passed) {
      // It is adopted anew, since what it holds now has not been judged.
      is_undisturbed = was_current && file.mark.is_up_to_date(trace.named->status);
      trace.named->is_claimed = false;
      dropped.insert(&file);
    } else {
      is_undisturbed = was_current && !finding.is_guess;
      if (finding.is_guess) outcome.note_kept(trace, finding);
      attach(trace, finding);
      file.mark.role = Role::current;
      holder = &file;
    }
  }
  lineage.files.remove_if([&](const MarkedFile& file) { return dropped.contains(&file); });
  lineage.files.sort([&](const MarkedFile& one, const MarkedFile& other) {
    return &one != holder && &other == holder;
  });
  trace.has_gap = trace.has_gap || !is_undisturbed || lineage.history.is_search_due;
  if (trace.anchor != nullptr) learn_from_anchor(trace);
  return outcome;
}

void Survey::attach(Trace& trace, const Trace::Finding& finding) {
  MarkedFile& file = *finding.file;
  Mark& mark = file.mark;
  Sighting& sighting = *finding.sighting;
  // The mark goes over to a copy, which will never have those lines.
  if (finding.fit != Fit::none && file.open_content && file.open_content->status().links == 0 &&
      file.open_content->has_writer().value_or(false)) {
    notices_.say(fmt::format(
        "a program still writes to the removed file that was {}: its later lines are not shipped",
        quote(trace.lineage.name)));
  }
  if (finding.fit == Fit::shorter) {
    const bool is_from_before = sighting.status.born != 0 && sighting.status.born <= mark.modified;
    if (!mark.is_lost && !mark.is_finished && (!is_from_before || mark.size > mark.offset)) {
      notices_.say(fmt::format(
          "the file that was {} is cut short or gone, and {} is taken for a copy that lacks its "
          "end: any lines after its byte {} are not shipped",
          quote(trace.lineage.name), quote(sighting.path), mark.offset));
    }
    try {
      FileContent content = sighting.open();
      const std::uint64_t offset = std::min(mark.offset, content.length());
      mark.whole_crc = running_checksum(content, 0, offset, 0);
      mark.tail_crc = checksum_at(content, offset);
      mark.offset = offset;
      mark.probes = sighting.probes();
    } catch (const Unreadable&) {
      mark.is_lost = true;
      return;
    }
  }
  if (mark.is_blank() && mark.role != Role::passed)
    std::ignore = attempt([&] { mark.probes = sighting.probes(); });
  if (mark.role == Role::passed || (mark.is_finished && finding.fit == Fit::exact)) {
    mark.size = sighting.status.size;
    mark.modified = sighting.status.modified;
  }
  file.attach(sighting.path, sighting.status, now_);
  file.is_followed = sighting.is_followed;
}

void Survey::part_with(Trace& trace, const Trace::Finding& finding, Outcome& outcome) {
  MarkedFile& file = *finding.file;
  Mark& mark = file.mark;
  const bool was_current = mark.role == Role::current;
  if (was_current && trace.named != nullptr) mark.role = Role::rotated;
  if (finding.is_overwritten) mark.forget_inode();
  if (mark.is_lost) return;
  file.is_followed = false;
  const FileStatus held = file.open_content ? file.open_content->status() : FileStatus{};
  const bool is_news = file.status.links > 0 || !held.is_regular();
  if (is_news && is_rotation_of(trace, mark)) outcome.has_lost_any = true;
  // What is open can be read to its end, wherever it is.
  if (held.is_regular() && !finding.is_overwritten &&
      (!mark.is_finished || (held.links == 0 && file.may_be_written(now_))) &&
      file.still_holds_mark()) {
    file.attach(mark.path, held, now_);
    mark.role = Role::rotated;
    return;
  }
  if (held.is_regular() && held.links == 0) mark.forget_inode();
  file.open_content.reset();
  mark.is_lost = true;
  if (mark.is_finished || mark.role == Role::passed) return;
  if (mark.is_blank()) {
    outcome.has_lost_blank = outcome.has_lost_blank || was_current || mark.size > 0;
    return;
  }
  // A rotated file that was read to its end is gone in the ordinary course of things.
  if (!was_current && mark.is_read_to_end) return;
  outcome.has_named_loss = true;
  notices_.say(fmt::format(
      "the file that was {} is gone or cut short: any lines after its byte {} are not shipped",
      quote(trace.lineage.name), mark.offset));
}

void Survey::learn_from_anchor(Trace& trace) {
  // A file that has stayed where it was has lost the name to a link that was turned.
  if (trace.anchor->path == trace.former_home) return;
  const std::optional<unsigned> number_before = trace.forms[0].example_number();
  trace.learn(trace.anchor->path);
  if (trace.former_home != trace.home) return;
  // Where each rotation shifts the numbers up, every lower number has had the name since.
  constexpr unsigned longest_shift = 9;
  const unsigned number = trace.forms[0].example_number().value_or(0);
  if (number_before.value_or(1) > 1 || number > longest_shift) return;
  for (unsigned later = 1; later < number; ++later) {
    const std::string path = trace.forms[0].with_number(later);
    if (listing_.has_in_any_form(path) || path == trace.home || is_stale(trace)) continue;
    notices_.say(fmt::format("{} is missing: any lines of {} that it held are not shipped",
                             quote(path), quote(trace.lineage.name)));
  }
}

/// Two logs may have the same lines, so the name must be at least `least` akin too.
const Trace* Survey::owner_of_original(const Trace& trace, Sighting& file, Kinship least) {
  if (least == Kinship::none && file.probes().empty()) return nullptr;
  // A copy that has no whole line yet could be of any file. Under a followed name, it is judged
  // again when it gets one.
  const auto [first, last] = file.probes().empty() && &file != trace.named
                                 ? std::pair{by_first_line_.begin(), by_first_line_.end()}
                                 : by_first_line_.equal_range(first_line_of(file.probes()));
  const auto found = std::find_if(first, last, [&](const auto& entry) {
    const auto& [owner, original] = entry.second;
    if (owner == &trace || !may_start_alike(file.probes(), original->mark.probes)) return false;
    const bool may_be_its_copy = without_packing_suffix(file.path) == original->mark.path ||
                                 owner->kinship_of(file.path) >= least;
    return may_be_its_copy && is_copy_of(file, *original);
  });
  return found == last ? nullptr : found->second.first;
}

// A copy that is made for a rotation is soon followed by the cut. The more its name looks like a
// rotated one, the longer the cut is waited for.
bool Survey::may_be_copy(const Trace& trace) {
  Sighting& file = *trace.named;
  if (file.status.size == 0) return false;
  if (listing_.is_packed_from_followed(file)) return true;
  constexpr std::uint64_t bytes_copied_per_second = 20_MiB;
  const std::chrono::seconds time_to_copy{2 + file.status.size / bytes_copied_per_second};
  const auto waited = now_ - trace.lineage.surveyed_since;
  Kinship least = Kinship::learned;
  if (waited < 3 * time_to_copy) least = Kinship::numbered;
  if (waited < time_to_copy && !trace.lineage.is_given) least = Kinship::none;
  const Trace* const owner = owner_of_original(trace, file, least);
  if (owner == nullptr) return file.is_only_begun();
  if (owner->forms[0].is_like_example(file.path)) return true;
  if (least < Kinship::learned) {
    is_provisional_ = true;
  } else {
    notices_.say_once(fmt::format("{} is not shipped: it is taken for a copy of {}, since it has "
                                  "no other lines",
                                  quote(file.path), quote(owner->lineage.name)),
                      file.status.born);
  }
  return true;
}

void Survey::adopt_named_file(Trace& trace) {
  Lineage& lineage = trace.lineage;
  Sighting* const named = trace.named;
  lineage.is_waiting = named != nullptr && !named->is_claimed;
  if (!lineage.is_waiting) return;
  if (!named->status.is_same_file(lineage.surveyed)) lineage.surveyed_since = now_;
  try {
    if (named->packing() == Packing::unsupported) {
      return notices_.say_once(
          fmt::format("{} is not shipped: only gzip and zstd can be unpacked", quote(named->path)),
          named->status.born);
    }
    if (may_be_copy(trace)) return;
    MarkedFile& file = lineage.files.emplace_back(MarkedFile::of(*named, Role::current, now_));
    index_file(trace, file);
    lineage.is_waiting = false;
  } catch (const Moved&) {
    is_provisional_ = true;
  } catch (const Unreadable& problem) {
    notices_.say_once(problem.what(), named->status.born);
    is_provisional_ = true;
  }
}

void Survey::fill_gap(Trace& trace, const Outcome& outcome) {
  Lineage& lineage = trace.lineage;
  // A pattern has matched another name's file, or something that is no file.
  if (lineage.is_new && !lineage.is_given && lineage.current() == nullptr) {
    trace.has_gap = false;
    return;
  }
  if (lineage.is_starting) {
    lineage.history.horizon = listing_.directory(directory_of(trace.home)).status.changed;
  } else if (trace.has_gap) {
    const std::size_t missed = adopt_missed_files(trace, notices_, now_, [&](Sighting& file) {
      return owner_of_original(trace, file, Kinship::numbered) != nullptr;
    });
    for (MarkedFile& file : lineage.files | std::views::reverse | std::views::take(missed + 1))
      index_file(trace, file);
    if (!outcome.has_named_loss) report_broken_trail(trace, outcome, missed);
    // An empty file shows no more of what has happened under its name than no file does.
    const bool was_left_empty = trace.earlier && trace.earlier->is_blank() &&
                                trace.named != nullptr && !outcome.has_kept_rotated &&
                                was_away(lineage);
    if ((lineage.is_new || was_left_empty) && !lineage.is_given && missed == 0)
      report_unseen_rotation(trace);
  }
  if (trace.has_gap || lineage.history.is_from_version_2 || lineage.predates_pattern)
    pass_older_files(trace, now_);
}

// Rotation removes the oldest files first, so one that is left vouches for all later ones.
void Survey::report_broken_trail(const Trace& trace, const Outcome& outcome, std::size_t missed) {
  Lineage& lineage = trace.lineage;
  if ((outcome.has_lost_any && !outcome.has_kept_rotated && (missed > 0 || was_away(lineage))) ||
      (outcome.has_lost_blank && (missed == 0 || !outcome.has_kept_rotated))) {
    return notices_.say(fmt::format(
        "the files last seen as {} are gone: any lines that were written under that name since, "
        "in files that are gone too, are not shipped",
        quote(lineage.name)));
  }
  if (!was_away(lineage)) return;
  const auto first = std::prev(lineage.files.end(), static_cast<std::ptrdiff_t>(missed) +
                                                        (lineage.current() != nullptr ? 1 : 0));
  for (const MarkedFile& file : std::views::counted(first, static_cast<std::ptrdiff_t>(missed))) {
    const std::string home = trace.home_of(file.mark.path);
    if (home == file.mark.path || outcome.vouched_homes.contains(home)) continue;
    return notices_.say(fmt::format(
        "{} was rotated unseen, and {} is the oldest file left of that: if older ones have been "
        "removed, their lines are not shipped",
        quote(lineage.name), quote(file.mark.path)));
  }
}

// The rotated files of a name with no place are matched under their own names, not as missed ones.
void Survey::report_unseen_rotation(const Trace& trace) {
  const auto report = [&](const std::string& name, const Sighting& rotated) {
    notices_.say(fmt::format(
        "{} may have been rotated unseen, as {} suggests: if any of its files have been removed, "
        "their lines are not shipped",
        quote(name), quote(rotated.path)));
  };
  if (const Sighting* const sibling = find_matched_rotation(trace))
    return report(trace.lineage.name, *sibling);
  // The name that it was written under may never have a file again.
  const std::string origin = name_before_numbering(trace.lineage.name);
  if (origin.empty() || !shows_rotation(*trace.named)) return;
  const auto name_of = [](const Trace& one) -> const std::string& { return one.lineage.name; };
  auto kin = std::ranges::lower_bound(traces_, origin, {}, name_of);
  if (&*kin != &trace) return;
  for (; kin != traces_.end() && name_of(*kin).starts_with(origin); ++kin) {
    if (!kin->lineage.is_new) return;
  }
  report(origin, *trace.named);
}

void Survey::finish(Trace& trace, Watched& watched) {
  Lineage& lineage = trace.lineage;
  const std::string directory = directory_of(trace.home);
  // A file that was renamed during the listing may be missing from it.
  constexpr int most_repeated_searches = 3;
  const bool repeats =
      trace.has_gap && lineage.repeated_searches < most_repeated_searches && is_stale(trace);
  lineage.repeated_searches = repeats ? lineage.repeated_searches + 1 : 0;
  lineage.history.is_search_due = trace.is_hindered || repeats;
  is_provisional_ = is_provisional_ || lineage.history.is_search_due;
  if (!lineage.history.is_search_due) lineage.history.is_from_version_2 = false;
  lineage.history.home = trace.home;
  lineage.history.example = trace.example;
  lineage.surveyed = trace.named != nullptr ? trace.named->status : FileStatus::of(lineage.name);
  // A file that has come since the listing is for the next survey.
  if (trace.named == nullptr && lineage.surveyed.is_regular()) lineage.surveyed = {};
  // A survey that finds the file unchanged does not look into subdirectories.
  if (!trace.earlier || !trace.earlier->is_up_to_date(lineage.surveyed))
    lineage.surveyed_directories.clear();
  for (const std::string& path : trace.directories)
    lineage.surveyed_directories[path] = listing_.directory(path).status;
  if (trace.has_gap && trace.named != nullptr) lineage.move_horizon(accounted_until(trace));
  // A file can come and be rotated between two looks, and leave no other trace.
  if (trace.named == nullptr && lineage.is_given)
    watched.try_emplace(directory, listing_.directory(directory).status);
  forget_old_files(lineage);
  lineage.needs_survey = lineage.predates_pattern = lineage.is_starting = false;
  lineage.is_unsaved = true;
}

}  // namespace runnel::tools::follow
