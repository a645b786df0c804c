#include "tests/sim/storage.h"

namespace runnel::sim {
namespace {

constexpr std::size_t sector_bytes = 512;

std::string parent_of(const std::string& path) { return path.substr(0, path.rfind('/')); }

void persist(Inode& file, std::size_t sector) {
  const std::size_t start = sector * sector_bytes;
  if (start >= file.cached.size()) return;
  const std::size_t size = std::min(sector_bytes, file.cached.size() - start);
  if (file.durable.size() < start + size) file.durable.resize(start + size);
  file.durable.replace(start, size, file.cached, start, size);
}

void lose_cache(Inode& file) {
  const std::size_t synced_size = file.durable.size();
  const std::uint64_t percent_kept = std::array{0, 0, 50, 90, 100}.at(below(5));
  if (file.cached.size() > synced_size && one_in(2)) {
    // The size reached the disk, and blocks that were never written hold zeros or old garbage.
    file.durable.resize(synced_size + below(file.cached.size() - synced_size + 1),
                        one_in(2) ? '\0' : '\xa5');
  }
  for (std::size_t sector = 0; sector < file.dirty.size(); ++sector) {
    if (file.dirty[sector] && below(100) < percent_kept) persist(file, sector);
  }
  if (file.durable.size() > synced_size && one_in(4)) {
    file.durable.resize(synced_size + below(file.durable.size() - synced_size));
  }
  file.cached = file.durable;
  file.dirty.clear();
  file.punched = 0;
}

}  // namespace

Storage::Node Storage::find(const std::string& path) const {
  const auto found = entries_.find(path);
  return found == entries_.end() ? nullptr : found->second;
}

std::vector<std::string> Storage::paths_under(const std::string& directory) const {
  std::vector<std::string> paths;
  const std::string prefix = directory + '/';
  for (auto next = entries_.upper_bound(prefix);
       next != entries_.end() && next->first.starts_with(prefix); ++next)
    paths.push_back(next->first);
  return paths;
}

std::vector<std::string> Storage::list(const std::string& directory) const {
  std::vector<std::string> names;
  for (const std::string& path : paths_under(directory)) {
    if (parent_of(path) == directory) names.push_back(path.substr(directory.size() + 1));
  }
  return names;
}

void Storage::forget_cache(Inode& file) {
  if (file.failed_syncs == 0) return;
  for (std::size_t at = 0; at < file.cached.size(); ++at) {
    if (at / sector_bytes >= file.dirty.size() || !file.dirty[at / sector_bytes])
      file.cached[at] = at < file.durable.size() ? file.durable[at] : '\0';
  }
}

std::uint64_t Storage::used_bytes() const {
  std::uint64_t bytes = 0;
  for (const auto& [path, node] : entries_)
    bytes += std::max<std::uint64_t>(node->cached.size(), node->allocated);
  return bytes;
}

int Storage::begin_change(const Life& caller) const {
  if (caller.alive && before_change) Task{before_change}();
  if (!caller.alive) return EIO;
  return read_only ? EROFS : 0;
}

int Storage::create(const Life& caller, const std::string& path, bool is_directory) {
  if (entries_.contains(path)) return EEXIST;
  if (const int error = begin_change(caller)) return error;
  if (!parent_of(path).empty() && !find(parent_of(path))) return ENOENT;
  entries_[path] = std::make_shared<Inode>(Inode{.is_directory = is_directory});
  return 0;
}

int Storage::remove(const Life& caller, const std::string& path) {
  for (const std::string& name : list(path)) {
    if (const int error = remove(caller, (path + '/').append(name))) return error;
  }
  if (const int error = begin_change(caller)) return error;
  if (is_stuck && is_stuck(path)) return EPERM;
  entries_.erase(path);
  return 0;
}

int Storage::write(const Life& caller, Inode& file, std::uint64_t position,
                   std::string_view bytes) {
  int error = begin_change(caller);
  if (error != 0) return error;
  const std::uint64_t end = position + bytes.size();
  if (capacity != UINT64_MAX && end > file.cached.size() &&
      used_bytes() + end - file.cached.size() > capacity) {
    error = ENOSPC;
    bytes = bytes.substr(0, std::max<std::uint64_t>(file.cached.size(), position) - position);
  } else if (fails_write && fails_write(file)) {
    error = EIO;
    bytes = bytes.substr(0, below(bytes.size()));
  }
  if (bytes.empty()) return error;
  if (file.cached.size() < position + bytes.size()) file.cached.resize(position + bytes.size());
  file.cached.replace(position, bytes.size(), bytes);
  file.dirty.resize((file.cached.size() + sector_bytes - 1) / sector_bytes);
  for (std::size_t sector = position / sector_bytes;
       sector * sector_bytes < position + bytes.size(); ++sector)
    file.dirty[sector] = true;
  return error;
}

int Storage::truncate(const Life& caller, Inode& file, std::uint64_t size) {
  if (const int error = begin_change(caller)) return error;
  file.cached.resize(size);
  return 0;
}

int Storage::punch_hole(const Life& caller, Inode& file, std::uint64_t first, std::uint64_t end) {
  end = std::min<std::uint64_t>(end, file.cached.size());
  if (end <= first) return 0;
  const int error = write(caller, file, first, std::string(end - first, '\0'));
  if (error == 0) file.punched = std::max(file.punched, end - first);
  return error;
}

int Storage::allocate(const Life& caller, Inode& file, std::uint64_t bytes) {
  if (const int error = begin_change(caller)) return error;
  if (used_bytes() + bytes > capacity) return ENOSPC;
  file.allocated = bytes;
  return 0;
}

int Storage::sync(const Life& caller, Inode& file, const std::vector<bool>& sectors) {
  if (const int error = begin_change(caller); error == EIO) return error;
  // As on Linux, a failed sync leaves the pages clean, so that the next one succeeds without them.
  const bool fails = fails_sync && fails_sync(file);
  for (std::size_t sector = 0; sector < std::min(sectors.size(), file.dirty.size()); ++sector) {
    if (!sectors[sector]) continue;
    if (!fails) persist(file, sector);
    file.dirty[sector] = false;
  }
  if (!fails && file.durable.size() > file.cached.size()) file.durable.resize(file.cached.size());
  if (fails) ++file.failed_syncs;
  return fails ? EIO : 0;
}

int Storage::sync_directory(const Life& caller, const std::string& directory) {
  if (const int error = begin_change(caller); error == EIO) return error;
  const Node node = find(directory);
  if (!node && !directory.empty()) return ENOENT;
  if (node && fails_sync && fails_sync(*node)) return EIO;
  const std::string prefix = directory + '/';
  for (auto next = durable_entries_.upper_bound(prefix);
       next != durable_entries_.end() && next->first.starts_with(prefix);) {
    next = parent_of(next->first) == directory ? durable_entries_.erase(next) : std::next(next);
  }
  for (const std::string& name : list(directory))
    durable_entries_[prefix + name] = entries_[prefix + name];
  return 0;
}

void Storage::wipe(const std::string& directory) {
  for (auto* entries : {&entries_, &durable_entries_})
    std::erase_if(*entries, [&](const auto& entry) { return parent_of(entry.first) == directory; });
}

void Storage::lose_power() {
  std::set<std::string> paths;
  for (const auto& [path, node] : entries_) paths.insert(path);
  for (const auto& [path, node] : durable_entries_) paths.insert(path);
  std::map<std::string, Node> survivors;
  for (const std::string& path : paths) {
    const Node node = one_in(2) ? entries_[path] : durable_entries_[path];
    if (!node || (!parent_of(path).empty() && !survivors.contains(parent_of(path)))) continue;
    lose_cache(*node);
    survivors[path] = node;
  }
  entries_ = durable_entries_ = survivors;
}

}  // namespace runnel::sim
