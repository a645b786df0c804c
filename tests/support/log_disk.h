#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>

#include "tools/follow/file_status.h"

namespace runnel::test {

inline void append_to(const std::filesystem::path& path, std::string_view text) {
  std::ofstream{path, std::ios::app} << text;
}

/// Changes real files, and keeps inode numbers and times of its own for them. A follower that is
/// shown these does the same on every run, on any file system and at any speed.
class LogDisk final : public tools::follow::Stamps {
  using Path = std::filesystem::path;
  using FileStatus = tools::follow::FileStatus;
  using FileTime = tools::follow::FileTime;

 public:
  /// The clock moves on after one in `changes_per_tick` changes, so the others share a time.
  LogDisk(std::uint64_t seed, std::size_t changes_per_tick, bool reuses_inodes)
      : random_{seed}, changes_per_tick_{changes_per_tick}, reuses_inodes_{reuses_inodes} {}

  void pass(std::chrono::nanoseconds time) { now_ += time.count(); }

  void make_directories(const Path& path) {
    if (exists(path)) return;
    make_directories(path.parent_path());
    create_directory(path);
    note_birth(path);
  }
  void link(const Path& target, const Path& path) {
    const Path next = path.parent_path() / "next";
    create_directory_symlink(target, next);
    std::filesystem::rename(next, path);
    note_write(path.parent_path());
  }
  void append(const Path& path, std::string_view text) {
    const bool is_new = !exists(path);
    append_to(path, text);
    if (is_new) note_birth(path);
    if (!text.empty()) note_write(path);
  }
  void write_at(const Path& path, std::size_t position, std::string_view text) {
    std::fstream{path, std::ios::in | std::ios::out}.seekp(static_cast<std::streamoff>(position))
        << text;
    if (!text.empty()) note_write(path);
  }
  void resize(const Path& path, std::size_t size) {
    resize_file(path, size);
    note_write(path);
  }
  void copy_time(const Path& from, const Path& to) {
    last_write_time(to, last_write_time(from));
    stamp_of(to).modified = stamp_of(from).modified;
    stamp_of(to).changed = now_;
  }
  void rename(const Path& from, const Path& to) {
    if (exists(to)) remove(to);
    std::filesystem::rename(from, to);
    stamp_of(to).changed = now_;
    if (from.parent_path() != to.parent_path()) note_write(from.parent_path());
    note_write(to.parent_path());
  }
  void remove(const Path& path) {
    stamp_of(path).changed = now_;
    if (reuses_inodes_) freed_.push_back(stamp_of(path).inode);
    std::filesystem::remove(path);
    note_write(path.parent_path());
  }

  [[nodiscard]] FileTime now() const override { return now_; }
  void restamp(FileStatus& status) const override {
    const auto known = stamps_.find(status.inode);
    const Stamp stamp = known == stamps_.end() ? Stamp{} : known->second;
    status.inode = stamp.inode;
    status.born = stamp.born;
    status.modified = stamp.modified;
    status.changed = stamp.changed;
    if (!status.is_regular()) status.size = status.links = 1;
  }

 private:
  struct Stamp {
    std::uint64_t inode = 0;
    FileTime born = 1;
    FileTime modified = 1;
    FileTime changed = 1;
  };

  static std::uint64_t real_inode_of(const Path& path) {
    struct stat status{};
    return ::stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
  }
  Stamp& stamp_of(const Path& path) { return stamps_[real_inode_of(path)]; }

  void note_birth(const Path& path) {
    const std::uint64_t inode = free_inode();
    stamp_of(path) = {inode, now_, now_, now_};
    note_write(path.parent_path());
  }
  void note_write(const Path& path) {
    Stamp& stamp = stamp_of(path);
    stamp.modified = stamp.changed = now_;
    if (random_() % changes_per_tick_ == 0) pass(std::chrono::milliseconds{1});
  }

  /// A removed file keeps its inode for as long as it is open.
  std::uint64_t free_inode() {
    std::vector<std::uint64_t> held;
    if (freed_.empty()) return ++last_inode_;
    for (const auto& descriptor : std::filesystem::directory_iterator{"/proc/self/fd"}) {
      struct stat status{};
      if (::stat(descriptor.path().c_str(), &status) == 0 && status.st_nlink == 0 &&
          stamps_.contains(status.st_ino) &&
          read_symlink(descriptor).native().find("runnel-test") != std::string::npos)
        held.push_back(stamps_.at(status.st_ino).inode);
    }
    const auto free = std::ranges::find_if(
        freed_, [&](std::uint64_t inode) { return std::ranges::count(held, inode) == 0; });
    if (free == freed_.end()) return ++last_inode_;
    const std::uint64_t inode = *free;
    freed_.erase(free);
    return inode;
  }

  std::mt19937_64 random_;
  std::size_t changes_per_tick_;
  bool reuses_inodes_;
  FileTime now_ = 1'800'000'000'000'000'001;
  /// By the real inode.
  std::map<std::uint64_t, Stamp> stamps_;
  std::vector<std::uint64_t> freed_;
  std::uint64_t last_inode_ = 0;
};

}  // namespace runnel::test
