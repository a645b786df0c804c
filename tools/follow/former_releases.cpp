#include "tools/follow/former_releases.h"

#include <algorithm>
#include <filesystem>

#include "stream/base/errors.h"

namespace runnel::tools::follow {
namespace {

/// The directories whose real path differs from that of `given` in one part that a link has chosen.
std::set<std::filesystem::path> directories_like(const std::filesystem::path& given) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path real = fs::weakly_canonical(given, error);
  std::set<fs::path> found;
  auto part = std::mismatch(real.begin(), real.end(), given.begin(), given.end()).first;
  fs::path parent;
  for (auto above = real.begin(); above != part; ++above) parent /= *above;
  for (; part != real.end(); parent /= *part++) {
    const fs::path below = real.lexically_relative(parent / *part);
    for (fs::directory_iterator other{parent, error}; !error && other != end(other);
         other.increment(error)) {
      std::error_code is_absent;
      const fs::path directory = fs::canonical(other->path() / below, is_absent);
      if (!is_absent && directory != real) found.insert(directory);
    }
  }
  return found;
}

bool is_all_read(const std::string& path, const FileStatus& status, const Place& place) try {
  if (place.marks.empty()) return status.size == 0;
  if (!status.is_regular() || !place.marks.back().has_inode_of(status)) return false;
  FileContent content{path, status};
  return fit_of(content, place.marks.back()) == Fit::exact;
} catch (const Unreadable&) {
  return false;
}

}  // namespace

void report_former_releases(const std::string& name, PlaceStore& store, Notices& notices,
                            const std::function<bool(const std::string&)>& is_followed) {
  const std::filesystem::path given{name};
  std::optional<FileTime> last_known;
  std::map<std::string, FileStatus> unknown;
  for (const std::filesystem::path& directory : directories_like(given.parent_path())) {
    const std::string path = directory / given.filename();
    if (is_followed(path)) continue;
    const FileStatus status = FileStatus::of(path);
    const std::optional<Place> place = store.load_place_of_version_2(path);
    if (!place) {
      unknown.emplace(path, status);
      continue;
    }
    last_known = std::max(last_known.value_or(0), FileStatus::of(directory).born);
    if (is_all_read(path, status, *place)) continue;
    notices.say_once(fmt::format(
        "version 0.2.0 followed {}, where {} may have led: any lines that it left unread are not "
        "shipped, unless you follow that path too",
        quote(path), quote(name)));
  }
  for (const auto& [path, status] : unknown) {
    if (!last_known || status.size == 0 || status.modified < *last_known) continue;
    notices.say_once(fmt::format("{} is not shipped: {} may have led to it since version 0.2.0 ran",
                                 quote(path), quote(name)));
  }
}

}  // namespace runnel::tools::follow
