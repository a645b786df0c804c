#include "tools/follow/listing.h"

#include <algorithm>
#include <filesystem>

#include "tools/follow/rotated_names.h"

namespace runnel::tools::follow {

const Probes& Sighting::probes() {
  if (!start) {
    FileContent content = open();
    start.emplace(probes_of(content.read(0, probed_bytes)), content.packing());
  }
  return start->first;
}

Packing Sighting::packing() {
  probes();
  return start->second;
}

bool Sighting::is_only_begun() {
  if (packing() == Packing::plain || !probes().empty()) return false;
  FileContent content = open();
  content.read(0, probed_bytes);
  return content.is_cut_off();
}

Sighting* Listing::add(const std::string& path) {
  const FileStatus status = FileStatus::of(path);
  if (!status.is_regular()) return nullptr;
  return &sightings_.try_emplace(status.id(), Sighting{path, status}).first->second;
}

const Listing::Directory& Listing::directory(const std::string& path) {
  const auto [known, is_new] = directories_.try_emplace(path);
  Directory& listed = known->second;
  if (!is_new) return listed;
  listed.status = FileStatus::of(path);
  std::error_code error;
  for (std::filesystem::directory_iterator entry{path, error}; !error && entry != end(entry);
       entry.increment(error)) {
    const std::string& name = entry->path().native();
    std::error_code ignored;
    if (entry->is_symlink(ignored)) continue;
    if (entry->is_directory(ignored)) {
      listed.subdirectories.push_back(name + '/');
    } else if (Sighting* const file = add(name)) {
      listed.files.emplace(file_name_of(name), file);
    }
  }
  // Where files tie, the order in which the file system lists them must not decide.
  for (const auto& [name, file] : listed.files) listed.unclaimed.push_back(file);
  std::ranges::sort(listed.subdirectories);
  return listed;
}

const std::vector<Sighting*>& Listing::unclaimed_in(const std::string& path) {
  directory(path);
  std::vector<Sighting*>& files = directories_.at(path).unclaimed;
  std::erase_if(files, [](const Sighting* file) { return file->is_claimed; });
  return files;
}

std::string Listing::real_path_of(const std::string& name) {
  const auto resolve = [](const std::string& path) {
    std::error_code error;
    const std::string real = std::filesystem::weakly_canonical(path, error);
    return error ? path : real;
  };
  const auto [known, is_new] = real_directories_.try_emplace(directory_of(name));
  std::string& parent = known->second;
  if (is_new) parent = resolve(known->first);
  if (!parent.ends_with('/')) parent += '/';
  const std::string path = parent + std::string{file_name_of(name)};
  return directory(parent).files.contains(file_name_of(name)) ? path : resolve(path);
}

Sighting* Listing::at(const std::string& real_path) {
  const Directory& parent = directory(directory_of(real_path));
  const auto found = parent.files.find(file_name_of(real_path));
  // A directory that cannot be listed may still be passed through.
  return found != parent.files.end() ? found->second : add(real_path);
}

const Sighting* Listing::plain_form_of(const Sighting& packed) {
  const std::string path{without_packing_suffix(packed.path)};
  const Sighting* const plain = path == packed.path ? nullptr : at(path);
  const bool is_older = plain != nullptr && plain->status.size > 0 &&
                        plain->status.modified <= packed.status.modified;
  return is_older ? plain : nullptr;
}

bool Listing::is_packed_from_followed(const Sighting& packed) {
  const Sighting* const plain = plain_form_of(packed);
  if (plain == nullptr || !plain->is_followed) return false;
  FileContent copy = packed.open();
  FileContent original = plain->open();
  return is_start_of(copy, original);
}

bool Listing::has_in_any_form(const std::string& real_path) {
  const auto& files = directory(directory_of(real_path)).files;
  const std::string_view name = file_name_of(real_path);
  for (auto file = files.lower_bound(name); file != files.end() && file->first.starts_with(name);
       ++file) {
    if (without_packing_suffix(file->first) == name) return true;
  }
  return false;
}

std::vector<Sighting*> Listing::with_inode(std::uint64_t inode) {
  std::vector<Sighting*> found;
  for (auto file = sightings_.lower_bound({inode, 0});
       file != sightings_.end() && file->first.first == inode; ++file)
    found.push_back(&file->second);
  return found;
}

bool Listing::is_stale(const std::string& path) const {
  const auto listed = directories_.find(path);
  return listed != directories_.end() && listed->second.status != FileStatus::of(path);
}

}  // namespace runnel::tools::follow
