#include "tools/follow/trace.h"

#include <algorithm>

namespace runnel::tools::follow {
namespace {

/// `path` as it would be if what lies beside `from` lay beside `to`.
std::string carried_over(const std::string& path, const std::string& from, const std::string& to) {
  const std::string directory = directory_of(from);
  return path.starts_with(directory) ? directory_of(to) + path.substr(directory.size()) : path;
}

}  // namespace

Trace::Trace(Lineage& traced, Listing& listed)
    : lineage{traced},
      listing{listed},
      home{listing.real_path_of(traced.name)},
      named{listing.at(home)},
      former_home{traced.history.home.empty() ? home : traced.history.home},
      homes_{home} {
  if (const MarkedFile* const current = lineage.current()) earlier = current->mark;
  if (former_home != home) note_turned_link();
  learn(lineage.history.example);
  for (MarkedFile& file : lineage.files) {
    findings.push_back({.file = &file});
    own_inodes.insert(file.mark.inode);
    if (!file.mark.path.empty()) directories.insert(directory_of(file.mark.path));
    if (!file.open_content) continue;
    // The kernel knows where an open file has been moved to.
    const Sighting* const there = listing.at(file.mark.path);
    if (there != nullptr && there->status.is_same_file(file.status)) continue;
    if (const std::string path = file.open_content->present_path(); !path.empty())
      directories.insert(directory_of(path));
  }
  for (const std::string& directory : directories) listing.directory(directory);
  if (named == nullptr) return;
  named->path = home;
  named->is_followed = true;
  named->is_given = named->is_given || lineage.is_given;
}

// A link to a directory may have been turned more than once, as from release to release.
void Trace::note_turned_link() {
  homes_.push_back(former_home);
  const RotatedNames turn{home, former_home};
  const auto varying = turn.varying_directory();
  if (!varying) return;
  for (const std::string& release : listing.directory(varying->first).subdirectories) {
    const std::string path = release + varying->second;
    FileStatus status = FileStatus::of(path);
    if (!status.is_regular()) status = FileStatus::of(directory_of(path));
    const FileTime horizon = lineage.history.horizon;
    if (path == home || path == former_home || status.changed < horizon) continue;
    const bool is_between =
        status.born >= horizon && (named == nullptr || status.born <= named->status.born);
    if (is_between && turn.is_like_example(path)) homes_.push_back(path);
    if (Sighting* const file = listing.at(path)) other_releases.push_back(file);
  }
}

void Trace::learn(const std::string& path) {
  const std::string source = home_of(path);
  const std::string& from = source.empty() ? former_home : source;
  example = carried_over(path, from, home);
  forms.clear();
  for (const std::string& one : homes_) {
    const std::string its_example = carried_over(path, from, one);
    forms.emplace_back(one, its_example);
    directories.insert(directory_of(one));
    if (!path.empty()) directories.insert(directory_of(its_example));
  }
  if (former_home != home && file_name_of(former_home) != file_name_of(home))
    forms.emplace_back(home, former_home);
}

void Trace::add_subdirectories() {
  constexpr std::size_t most_subdirectories = 64;
  for (const std::string& one : homes_) {
    const auto& below = listing.directory(directory_of(one)).subdirectories;
    if (below.size() > most_subdirectories) continue;
    for (const std::string& directory : below) {
      // One with a file of this name is another program's.
      if (!listing.directory(directory).files.contains(file_name_of(one)))
        directories.insert(directory);
    }
  }
}

// Rotation counts with no gaps, up or down, whereas app-4711.log is named for a process.
bool Trace::continues_numbering(const RotatedNames& form, const std::string& path) const {
  const std::optional<unsigned> known = form.example_number();
  const std::optional<unsigned> number = form.number_of(path);
  if (!known || !number) return true;
  // One number is free while the files are being shifted.
  unsigned missing = 0;
  for (unsigned between = *known + 1; between < *number && missing < 2; ++between)
    missing += listing.has_in_any_form(form.with_number(between)) ? 0 : 1;
  return missing < 2;
}

Kinship Trace::kinship_of(const std::string& path) const {
  Kinship closest = Kinship::none;
  for (const RotatedNames& form : forms) {
    const Kinship kinship = form.kinship_of(path);
    const bool is_out_of_line = kinship == Kinship::learned && !continues_numbering(form, path);
    closest = std::max(closest, is_out_of_line ? Kinship::stem : kinship);
  }
  return closest;
}

bool Trace::is_home(const std::string& path) const { return std::ranges::count(homes_, path) > 0; }

std::string Trace::home_of(const std::string& path) const {
  const auto found = std::ranges::find_if(
      homes_, [&](const std::string& one) { return path.starts_with(directory_of(one)); });
  return found == homes_.end() ? "" : *found;
}

bool Trace::is_nearby(const std::string& path) const {
  const auto is_beside = [&](const std::string& one) {
    return directory_of(one) == directory_of(path);
  };
  return is_beside(example) || std::ranges::any_of(homes_, is_beside);
}

std::vector<Sighting*> Trace::unclaimed() const {
  std::vector<Sighting*> found;
  for (const std::string& directory : directories) {
    const std::vector<Sighting*>& more = listing.unclaimed_in(directory);
    found.insert(found.end(), more.begin(), more.end());
  }
  return found;
}

}  // namespace runnel::tools::follow
