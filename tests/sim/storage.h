#pragma once

#include <set>

#include "tests/sim/scheduler.h"

namespace runnel::sim {

struct Inode {
  bool is_directory = false;
  /// What reads see, and what a power loss leaves for certain.
  std::string cached;
  std::string durable;
  /// By sector.
  std::vector<bool> dirty;
  std::uint64_t allocated = 0;
  /// The size of its hole.
  std::uint64_t punched = 0;
  std::uint64_t failed_syncs = 0;
  /// Under way: through the cache, and past it.
  std::array<int, 2> writes{};

  [[nodiscard]] bool is_segment() const { return cached.starts_with("RUNNELSG"); }
};

/// A file system with a page cache, that keeps no more than POSIX promises. Calls return an errno.
class Storage {
 public:
  using Node = std::shared_ptr<Inode>;

  [[nodiscard]] Node find(const std::string& path) const;
  [[nodiscard]] std::vector<std::string> list(const std::string& directory) const;

  int create(const Life& caller, const std::string& path, bool is_directory = false);
  int remove(const Life& caller, const std::string& path);
  int write(const Life& caller, Inode& file, std::uint64_t position, std::string_view bytes);
  int truncate(const Life& caller, Inode& file, std::uint64_t size);
  int punch_hole(const Life& caller, Inode& file, std::uint64_t first, std::uint64_t end);
  int allocate(const Life& caller, Inode& file, std::uint64_t bytes);
  /// Covers only `sectors`, which were dirty when the sync was issued.
  int sync(const Life& caller, Inode& file, const std::vector<bool>& sectors);
  int sync_directory(const Life& caller, const std::string& directory);

  /// Each unsynced sector, size and directory entry survives or not, independently of the others.
  void lose_power();
  /// As when a disk is replaced.
  void wipe(const std::string& directory);
  /// Reads then see what the disk has, except in sectors that are dirty.
  static void forget_cache(Inode& file);
  [[nodiscard]] std::uint64_t used_bytes() const;
  [[nodiscard]] std::vector<std::string> paths_under(const std::string& directory) const;

  // Faults.

  std::uint64_t capacity = UINT64_MAX;
  bool read_only = false;
  bool has_direct_writes = true;
  /// As on a shared file system, a read may miss the latest bytes unless it is made afresh.
  bool reads_lag = false;
  /// How much longer than usual a sync in the background takes.
  std::function<Duration(const Inode&)> sync_delay;
  /// Says whether this path cannot be unlinked.
  std::function<bool(const std::string&)> is_stuck;
  /// Says whether a write or a sync of this file fails.
  std::function<bool(const Inode&)> fails_write;
  std::function<bool(const Inode&)> fails_sync;
  /// Runs before each change, and may kill the caller, so that a crash can fall between any two.
  Task before_change;

 private:
  [[nodiscard]] int begin_change(const Life& caller) const;

  std::map<std::string, Node> entries_;
  std::map<std::string, Node> durable_entries_;
};

}  // namespace runnel::sim
