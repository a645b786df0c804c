#pragma once

#include "stream/io/event_loop.h"

namespace runnel {

struct SegmentName {
  Uuid topic;
  SegmentId id{};
};

/// All that writers and readers do with segment files. It follows the rules of disk.h. An operation
/// that fails with not_granted has lost its right to the file, which the broker can give again.
class Segments {
 public:
  virtual ~Segments() = default;

  /// Makes the file, whose name is durable once a write has completed. It may throw, or leave the
  /// failure to the first write. It is lengthened ahead of its writes only up to `capacity`.
  virtual std::shared_ptr<WritableFile> create(const SegmentName& name, std::uint64_t capacity) = 0;
  /// Opens the file and reads as File::read() does. Only a missing file fails with `damaged`.
  /// `afresh` passes over rings, and over what this host has cached of a shared file system. Bytes
  /// that fail their check are damaged only if they were read so.
  virtual void read(const SegmentName& name, FilePosition position, std::span<char> bytes,
                    bool afresh, ReadDone done) = 0;
};

/// Throws io_error if the data directory is not there, so that what is missing from an empty mount
/// point is not taken for lost or removed.
void require_mounted(Disk& disk, const std::filesystem::path& data_directory);

/// The segments under a data directory that this process can open.
std::shared_ptr<Segments> direct_segments(EventLoop& loop, std::filesystem::path data_directory,
                                          bool shared_file_system);

}  // namespace runnel
