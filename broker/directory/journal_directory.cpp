#include "broker/directory/journal_directory.h"

#include <algorithm>
#include <charconv>

#include "stream/base/logging.h"
#include "stream/base/random.h"

namespace runnel::broker {
namespace {

constexpr std::string_view mark_suffix = ".reached";
constexpr std::string_view snapshot_suffix = ".snapshot";

}  // namespace

JournalDirectory::JournalDirectory(Disk& disk, const std::filesystem::path& data_directory,
                                   const std::string& id)
    : disk_{disk}, path_{data_directory / journal_directory / id} {}

std::vector<std::string> JournalDirectory::ids(Disk& disk,
                                               const std::filesystem::path& data_directory) {
  std::vector<std::string> names = disk.list(data_directory / journal_directory);
  std::erase_if(names, [](const auto& name) { return name.size() != Uuid{}.to_string().size(); });
  return names;
}

void JournalDirectory::make() {
  for (const std::filesystem::path& path : {path_.parent_path(), path_}) {
    disk_.make_directory(path);
    disk_.sync_directory(path.parent_path());
  }
}

std::vector<std::pair<std::uint64_t, std::string>> JournalDirectory::files(
    std::string_view suffix) const {
  std::vector<std::pair<std::uint64_t, std::string>> found;
  for (const std::string& name : disk_.list(path_)) {
    std::uint64_t position = 0;
    if (name.ends_with(suffix) &&
        std::from_chars(name.data(), name.data() + name.size(), position).ec == std::errc{})
      found.emplace_back(position, name);
  }
  std::ranges::sort(found, std::greater{});
  return found;
}

std::optional<std::uint64_t> JournalDirectory::reached() const {
  const auto marks = files(mark_suffix);
  return marks.empty() ? std::nullopt : std::optional{marks.front().first};
}

void JournalDirectory::mark(std::uint64_t position) try {
  if (reached() >= position) return;
  disk_.create(path_ / fmt::format("{}{}", position, mark_suffix));
  disk_.sync_directory(path_);
  remove_before(position, mark_suffix);
} catch (const Error& error) {
  log(LogLevel::warning, "{}", error.what());
}

std::filesystem::path JournalDirectory::new_snapshot(std::uint64_t position) const {
  return path_ / fmt::format("{}-{:x}{}", position, random_id(), snapshot_suffix);
}

std::vector<std::filesystem::path> JournalDirectory::snapshots_from(std::uint64_t position) const {
  std::vector<std::filesystem::path> paths;
  for (const auto& [at, name] : files(snapshot_suffix)) {
    if (at >= position) paths.push_back(path_ / name);
  }
  return paths;
}

void JournalDirectory::remove_snapshots_before(std::uint64_t position) try {
  remove_before(position, snapshot_suffix);
} catch (const Error& error) {
  log(LogLevel::warning, "{}", error.what());
}

void JournalDirectory::remove_before(std::uint64_t position, std::string_view suffix) {
  for (const auto& [at, name] : files(suffix)) {
    if (at < position) disk_.remove_now(path_ / name);
  }
}

}  // namespace runnel::broker
