#include "tools/follow/missed_files.h"

#include <algorithm>

#include "stream/base/errors.h"

namespace runnel::tools::follow {
namespace {

bool has_packing_suffix(const Sighting& file) {
  return without_packing_suffix(file.path).size() < file.path.size();
}

bool was_renamed(const Sighting& file) { return file.status.changed > file.status.modified; }

enum class Verdict : std::uint8_t { unrelated, doubtful, missed };

/// When a file was made and written, against the time in which the name's holder is unknown.
enum class Timing : std::uint8_t {
  /// It is a copy or a compressed form, or the file system keeps no times of birth.
  unknown,
  made_before,
  within,
  written_after,
  made_after,
};

class Judge {
 public:
  explicit Judge(const Trace& trace) : trace_{trace} {}

  [[nodiscard]] bool is_old(const Sighting& file) const {
    const NameHistory& history = trace_.lineage.history;
    if (file.status.modified < history.horizon) return true;
    if (!history.is_from_version_2 || !has_packing_suffix(file)) return false;
    // Files are compressed in the order of their age.
    if (const Sighting* const anchor = trace_.anchor)
      return !has_packing_suffix(*anchor) || file.status.modified < anchor->status.modified;
    return !trace_.has_gap;
  }

  [[nodiscard]] Verdict judge(const Sighting& file) const {
    if (&file == trace_.named || file.is_given || file.status.size == 0 || is_old(file))
      return Verdict::unrelated;
    const Verdict verdict = weigh(file);
    const bool may_be_shipped = trace_.lineage.history.is_from_version_2 &&
                                trace_.anchor == nullptr && has_packing_suffix(file);
    return may_be_shipped ? std::min(verdict, Verdict::doubtful) : verdict;
  }

  /// Such a file is no copy, even if it holds nothing but what another starts with.
  [[nodiscard]] bool is_surely_own_file(const Sighting& file) const {
    const bool may_be_later =
        trace_.named != nullptr && file.status.born == trace_.named->status.born;
    return trace_.forms[0].is_like_example(file.path) && timing_of(file) == Timing::within &&
           !may_be_later;
  }

  /// Whether it is named for another file there, as other.log.1 and other-1.log are for other.log.
  [[nodiscard]] bool belongs_to_neighbour(const Sighting& file) const {
    const auto& neighbours = trace_.listing.directory(directory_of(file.path)).files;
    const std::string_view name = file_name_of(without_packing_suffix(file.path));
    const std::string_view extension = name.substr(std::min(name.rfind('.'), name.size()));
    const auto is_neighbour = [&](std::string_view other) {
      const auto found = neighbours.find(other);
      return found != neighbours.end() && other != name && found->second != trace_.named &&
             found->second != trace_.anchor && !trace_.is_home(found->second->path);
    };
    for (std::size_t end = name.find_first_of(".-_", 1); end != std::string_view::npos;
         end = name.find_first_of(".-_", end + 1)) {
      const std::string stem{name.substr(0, end)};
      if (is_neighbour(stem) || is_neighbour(stem + std::string{extension})) return true;
    }
    return false;
  }

 private:
  [[nodiscard]] Timing timing_of(const Sighting& file) const {
    const FileStatus& status = file.status;
    if (status.born == 0 || has_packing_suffix(file)) return Timing::unknown;
    const std::optional<Mark>& earlier = trace_.earlier;
    const bool is_copied =
        earlier && trace_.named != nullptr && earlier->has_inode_of(trace_.named->status);
    FileTime start = trace_.lineage.history.horizon;
    if (trace_.anchor != nullptr && earlier->has_inode_of(trace_.anchor->status))
      start = std::max(start, trace_.anchor->status.born);
    // A copy can be written over an earlier one.
    if (status.born < start && !(is_copied && trace_.own_inodes.contains(status.inode)))
      return Timing::made_before;
    if (is_copied) return Timing::unknown;
    if (trace_.named == nullptr) return Timing::within;
    // A copy is made after its original, and before that is cut short.
    const FileStatus& named = trace_.named->status;
    const bool is_before_cut = status.modified <= named.modified;
    if (status.born > named.born) return is_before_cut ? Timing::unknown : Timing::made_after;
    if (status.modified <= named.born) return Timing::within;
    // The two can be made in one tick of the clock.
    const bool may_be_copy = status.born == named.born && is_before_cut && !was_renamed(file);
    return may_be_copy ? Timing::unknown : Timing::written_after;
  }

  [[nodiscard]] Verdict weigh(const Sighting& file) const {
    const Kinship kinship = trace_.kinship_of(file.path);
    if (kinship == Kinship::stamped) return Verdict::missed;
    const Timing timing = timing_of(file);
    if (timing == Timing::made_before) {
      const bool may_be_own = kinship >= Kinship::numbered && was_renamed(file);
      return may_be_own ? Verdict::doubtful : Verdict::unrelated;
    }
    if (kinship == Kinship::learned) return weigh_learned(file, timing);
    if (belongs_to_neighbour(file)) return Verdict::unrelated;
    if (kinship == Kinship::none) return weigh_stranger(file, timing);
    const bool fits = timing == Timing::within && was_renamed(file);
    const bool is_packed = has_packing_suffix(file);
    if (kinship == Kinship::numbered)
      return fits || is_packed ? Verdict::missed : Verdict::doubtful;
    if (kinship == Kinship::loose) return weigh_loose(file, timing);
    const bool is_live =
        timing != Timing::unknown && timing != Timing::within && !was_renamed(file);
    return is_live ? Verdict::unrelated : Verdict::doubtful;
  }

  static Verdict weigh_learned(const Sighting& file, Timing timing) {
    const bool fits = timing == Timing::unknown || timing == Timing::within ||
                      (timing == Timing::written_after && was_renamed(file));
    return fits ? Verdict::missed : Verdict::doubtful;
  }

  [[nodiscard]] Verdict weigh_loose(const Sighting& file, Timing timing) const {
    const bool keeps_name = trace_.forms[0].example_keeps_name();
    if (timing == Timing::within && was_renamed(file) && (keeps_name || follows_anchor(file)))
      return Verdict::missed;
    if (keeps_name && has_packing_suffix(file)) return Verdict::missed;
    if (timing == Timing::unknown || timing == Timing::within) return Verdict::doubtful;
    return was_renamed(file) && timing == Timing::written_after ? Verdict::doubtful
                                                                : Verdict::unrelated;
  }

  [[nodiscard]] Verdict weigh_stranger(const Sighting& file, Timing timing) const {
    const bool fits = (timing == Timing::within && (was_renamed(file) || follows_anchor(file))) ||
                      may_hide_its_renaming(file, timing);
    const bool may_be_own = std::ranges::count(trace_.other_releases, &file) > 0 ||
                            (trace_.is_nearby(file.path) && fits);
    return may_be_own ? Verdict::doubtful : Verdict::unrelated;
  }

  /// A copy or a compressed form shows no renaming, nor does one in the tick of the last write.
  [[nodiscard]] bool may_hide_its_renaming(const Sighting& file, Timing timing) const {
    const Lineage& lineage = trace_.lineage;
    if (trace_.forms[0].example_keeps_name()) return false;
    constexpr FileTime time_to_start_anew = 1'000'000'000;
    // A newly matched name has the pattern's horizon, which may lie years back.
    if (lineage.is_new && !lineage.is_given && trace_.named != nullptr &&
        trace_.named->status.born - file.status.changed >= time_to_start_anew)
      return false;
    return timing == Timing::unknown ||
           (timing == Timing::within && trace_.named != nullptr &&
            trace_.named->status.born - file.status.modified < time_to_start_anew);
  }

  [[nodiscard]] bool follows_anchor(const Sighting& file) const {
    const Sighting* const anchor = trace_.anchor;
    return anchor != nullptr && anchor->path != trace_.former_home &&
           file.status.born >= anchor->status.changed;
  }

  const Trace& trace_;
};

/// Throws Unreadable.
MarkedFile as_passed(Sighting& sighting, Moment now) {
  FileContent content = sighting.open();
  std::uint64_t length = content.packing() == Packing::plain ? content.length() : 0;
  // A checksum of padding would fit any padded file.
  if (length > 0 && content.read(length - 1, 1) == std::string(1, '\0'))
    length = sighting.probes().empty() ? 0 : sighting.probes().back().end;
  const std::uint32_t tail_crc = checksum_at(content, length);
  MarkedFile file = MarkedFile::of(sighting, Mark::Role::passed, now);
  file.mark.offset = length;
  file.mark.tail_crc = tail_crc;
  file.mark.has_whole_crc = false;
  return file;
}

}  // namespace

bool is_copy_of(Sighting& file, MarkedFile& original) {
  if (original.mark.is_lost || original.status.size == 0 ||
      !may_start_alike(file.probes(), original.mark.probes))
    return false;
  FileContent copy = file.open();
  const bool was_open = original.open_content.has_value();
  // If the original has been cut short this moment, the next survey must decide.
  const bool is_copy = is_start_of(copy, original.content()) ||
                       fit_of(original.content(), original.mark) < Fit::longer;
  original.rest(was_open);
  return is_copy;
}

std::size_t adopt_missed_files(Trace& trace, Notices& notices, Moment now,
                               const std::function<bool(Sighting&)>& is_others_copy) {
  const Judge judge{trace};
  std::vector<Sighting*> files = trace.unclaimed();
  std::erase_if(files, [&](const Sighting* file) { return judge.judge(*file) != Verdict::missed; });
  // Of a file and its copies, the fullest is met first.
  std::ranges::sort(files, std::greater{}, [](const Sighting* file) {
    return std::pair{!has_packing_suffix(*file), file->status.size};
  });
  std::list<MarkedFile> missed;
  for (Sighting* const file : files) {
    try {
      if (file->packing() == Packing::unsupported || file->is_only_begun()) continue;
      const auto is_its_original = [&](MarkedFile& other) { return is_copy_of(*file, other); };
      if (is_others_copy(*file) || trace.listing.is_packed_from_followed(*file)) continue;
      if (!judge.is_surely_own_file(*file) &&
          (std::ranges::any_of(trace.lineage.files, is_its_original) ||
           std::ranges::any_of(missed, is_its_original)))
        continue;
      missed.push_back(MarkedFile::of(*file, Mark::Role::rotated, now));
    } catch (const Moved&) {
      trace.is_hindered = true;
    } catch (const Unreadable& problem) {
      notices.say_once(problem.what(), file->status.born);
      trace.is_hindered = true;
    }
  }
  // Among those of one tick of the clock, app.log.10 is older than app.log.9.
  missed.sort([](const MarkedFile& one, const MarkedFile& other) {
    return std::tuple{one.mark.modified, other.mark.path.size(), other.mark.path} <
           std::tuple{other.mark.modified, one.mark.path.size(), one.mark.path};
  });
  const std::size_t count = missed.size();
  std::list<MarkedFile>& known = trace.lineage.files;
  known.splice(trace.lineage.current() != nullptr ? std::prev(known.end()) : known.end(), missed);
  return count;
}

void report_doubtful_files(Trace& trace, Notices& notices) {
  const Judge judge{trace};
  std::vector<Sighting*> files = trace.unclaimed();
  files.insert(files.end(), trace.other_releases.begin(), trace.other_releases.end());
  for (Sighting* const file : files) {
    const Verdict verdict =
        file->is_followed || file->is_claimed ? Verdict::unrelated : judge.judge(*file);
    if (verdict == Verdict::unrelated) continue;
    std::string_view why = "nothing shows that for sure";
    try {
      const auto is_its_original = [&](MarkedFile& other) { return is_copy_of(*file, other); };
      if (file->packing() == Packing::unsupported) {
        why = "only gzip and zstd can be unpacked";
      } else if (file->is_only_begun()) {
        // It is being made, if the plain form is still there.
        if (trace.listing.at(std::string{without_packing_suffix(file->path)}) != nullptr) continue;
        why = "it is damaged or cut off";
      } else if (verdict == Verdict::missed ||
                 std::ranges::any_of(trace.lineage.files, is_its_original)) {
        continue;
      }
    } catch (const Unreadable&) {
      if (verdict == Verdict::missed) continue;
    }
    notices.say_once(fmt::format("{} is not shipped: it may hold lines of {}, but {}",
                                 quote(file->path), quote(trace.lineage.name), why),
                     file->status.born);
  }
}

bool shows_rotation(const Sighting& file) { return was_renamed(file) || has_packing_suffix(file); }

const Sighting* find_matched_rotation(const Trace& trace) {
  const std::string_view name = file_name_of(trace.home);
  const std::string_view stem = name.substr(0, name.rfind('.'));
  // Such a file is a rotated one itself, or one of a series such as part.1 and part.2.
  if (stem.empty() || ends_in_count(trace.home) || has_packing_suffix(*trace.named)) return nullptr;
  const Judge judge{trace};
  const auto is_rotation = [&](const Sighting& file) {
    if (&file == trace.named || !file.is_followed || file.is_given || judge.is_old(file))
      return false;
    const Kinship kinship = trace.kinship_of(file.path);
    if (kinship >= Kinship::numbered) return true;
    // What rotation adds to a name has a digit, unlike what app.json and app-errors.log add.
    const std::string_view rest = file_name_of(file.path).substr(stem.size());
    return rest.find_first_of(".-_") == 0 &&
           rest.find_first_of("0123456789") != std::string_view::npos &&
           (shows_rotation(file) || rest.starts_with('.')) && !judge.belongs_to_neighbour(file);
  };
  const auto& files = trace.listing.directory(directory_of(trace.home)).files;
  for (auto entry = files.lower_bound(stem); entry != files.end() && entry->first.starts_with(stem);
       ++entry) {
    if (is_rotation(*entry->second)) return entry->second;
  }
  return nullptr;
}

void pass_older_files(Trace& trace, Moment now) {
  constexpr std::size_t most_passed = 32;
  const Judge judge{trace};
  Lineage& lineage = trace.lineage;
  // What was written since the current file was could later pass for a copy of that.
  FileTime recent = lineage.history.horizon;
  if (const MarkedFile* const current = lineage.current())
    recent = std::min(recent, current->mark.modified);
  std::vector<Sighting*> files = trace.unclaimed();
  std::erase_if(files, [&](const Sighting* file) {
    const Kinship kinship = trace.kinship_of(file->path);
    if (file == trace.named || file->is_given || kinship == Kinship::none ||
        (kinship < Kinship::learned && judge.belongs_to_neighbour(*file)))
      return true;
    if (file->is_followed)
      return !lineage.predates_pattern || !judge.is_old(*file) || kinship < Kinship::learned;
    // A compressed file keeps its time from now on.
    const bool is_recent = file->status.modified >= recent;
    return (!lineage.is_starting && !judge.is_old(*file)) ||
           (has_packing_suffix(*file) && !is_recent);
  });
  std::ranges::sort(files, std::greater{},
                    [](const Sighting* file) { return file->status.modified; });
  for (Sighting* const sighting : files) {
    if (lineage.files.size() >= most_passed && !sighting->is_followed &&
        sighting->status.modified < lineage.history.horizon)
      continue;
    try {
      lineage.files.push_front(as_passed(*sighting, now));
    } catch (const Unreadable&) {
      continue;
    }
  }
}

}  // namespace runnel::tools::follow
