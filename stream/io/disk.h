#pragma once

#include <runnel/format/ids.h>

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "stream/base/buffer.h"
#include "stream/base/errors.h"

// The seam for file I/O. It is used from its event loop's thread, and callbacks run there, never
// inside the call that started them. A callback is kept until its operation is over, even at
// shut-down, so it is the place to hold the operation's memory.
namespace runnel {

using DiskDone = std::function<void(Result<>)>;

using ReadDone = std::function<void(Result<std::size_t>)>;

/// Gives whole blocks of memory, or none. Any thread may call it, at any time.
using RoomSource = std::function<Room(std::size_t bytes)>;

class WritableFile {
 public:
  virtual ~WritableFile() = default;

  /// Memory from which a large write of whole blocks needs no copy. Empty if there is none now.
  virtual RoomSource rooms() { return {}; }
  /// Writes all of `bytes`, or fails. Writes may complete in any order.
  virtual void write(FilePosition position, std::span<const char> bytes, DiskDone done) = 0;
  /// Makes durable the writes that completed before this call.
  virtual void sync(DiskDone done) = 0;
  /// From the next write on, the file is lengthened ahead of its writes only up to `end`.
  virtual void limit_growth(FilePosition /*end*/) {}
  /// A hint that the range will not be read soon.
  virtual void release_cache(FilePosition position, std::uint64_t bytes) = 0;
};

/// For start-up, maintenance and helper threads. Its calls block, and throw.
class ReadableFile {
 public:
  virtual ~ReadableFile() = default;

  /// It gives fewer bytes only where the file ends.
  virtual std::string read_now(FilePosition position, std::size_t bytes) = 0;
  /// Makes the next read of the range go to a network file system's server.
  virtual void forget_cache_now(FilePosition position, std::uint64_t bytes) = 0;
};

class File : public WritableFile, public ReadableFile {
 public:
  /// Fills `bytes`. The count that `done` gets is lower only where the file ends.
  virtual void read(FilePosition position, std::span<char> bytes, ReadDone done) = 0;
  /// The same for a large read of whole blocks, which may pass by the page cache. It must be the
  /// last use of this object.
  virtual void read_once(FilePosition position, std::span<char> bytes, ReadDone done) {
    read(position, bytes, std::move(done));
  }
  /// Makes later reads and writes pass by the page cache, or stop doing so. They must then cover
  /// whole blocks, in memory that starts on one. Returns false if the file system cannot do it.
  virtual bool set_direct(bool direct) = 0;
  /// Makes the file reach to `end`, with space that reads as zeros.
  virtual void allocate(FilePosition first, FilePosition end, DiskDone done) = 0;

  // For start-up, shut-down, maintenance and helper threads. They block, and throw.
  virtual std::size_t read_into_now(FilePosition position, std::span<char> bytes) = 0;
  virtual void write_now(FilePosition position, std::string_view bytes) = 0;
  virtual std::uint64_t size_now() = 0;
  virtual void sync_now() = 0;
  /// Takes up this much of the disk.
  virtual void allocate_now(std::uint64_t bytes) = 0;
};

/// Calls without a callback block, and throw Error.
class Disk {
 public:
  virtual ~Disk() = default;

  /// Makes a file that must not exist yet. Its name is durable after sync_directory().
  virtual std::shared_ptr<File> create(const std::filesystem::path& path) = 0;
  /// Opens a file to read or sync it. Null if there is none.
  virtual std::shared_ptr<File> open(const std::filesystem::path& path) = 0;
  /// Succeeds if the directory exists.
  virtual void make_directory(const std::filesystem::path& path) = 0;
  virtual void sync_directory(const std::filesystem::path& path) = 0;
  /// The kind of file system that `path` is on, if other hosts may share it.
  virtual std::optional<std::string_view> network_file_system(
      const std::filesystem::path& path) = 0;
  virtual bool is_read_only(const std::filesystem::path& path) = 0;
  /// The names in a directory. None if it does not exist.
  virtual std::vector<std::string> list(const std::filesystem::path& path) = 0;
  /// Succeeds if the file is missing. It is not durable.
  virtual void remove_now(const std::filesystem::path& path) = 0;
  /// It is not durable.
  virtual void truncate_now(const std::filesystem::path& path, FilePosition end) = 0;
  /// Durably removes files or whole directories from `directory`. Missing ones count as removed.
  virtual void remove(const std::filesystem::path& directory, std::vector<std::string> names,
                      DiskDone done) = 0;
  /// Gives back the space of a file's bytes from `first` up to `end`, which then read as zeros.
  /// Succeeds if the file is missing. It is not durable.
  virtual void punch_hole(const std::filesystem::path& path, FilePosition first, FilePosition end,
                          DiskDone done) = 0;
};

}  // namespace runnel
