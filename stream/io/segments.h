#pragma once

#include "stream/io/event_loop.h"

namespace runnel {

struct SegmentName {
  Uuid topic;
  SegmentId id{};
};

/// All that readers do with segments. It follows the rules of disk.h. An operation that fails with
/// not_granted has lost its right to the file, which the broker can give again.
class SegmentSource {
 public:
  virtual ~SegmentSource() = default;

  /// Opens the file and reads as File::read() does. Only a missing one fails with `damaged`.
  /// `afresh` passes over rings, and over what is cached of a shared file system or the cold store.
  /// Bytes that fail their check are damaged only if they were read so.
  virtual void read(const SegmentName& name, FilePosition position, std::span<char> bytes,
                    bool afresh, ReadDone done) = 0;
  /// Says when a read of these bytes is unlikely to wait for the cold store, and needs no memory
  /// for them. Unless it `may_wait`, it has them fetched, and fails with not_fetched.
  virtual void await(const SegmentName& name, FilePosition position, std::size_t bytes,
                     bool may_wait, DiskDone done) = 0;
  /// Whether it knows, with no request, that it has the segment.
  [[nodiscard]] virtual bool is_known_to_have(SegmentId /*segment*/) const { return false; }
};

class Segments : public SegmentSource {
 public:
  /// Makes the file, whose name is durable once a write has completed. It may throw, or leave the
  /// failure to the first write. It is lengthened ahead of its writes only up to `capacity`.
  virtual std::shared_ptr<WritableFile> create(const SegmentName& name, std::uint64_t capacity) = 0;
};

inline constexpr const char* file_is_missing = "the file is missing";
inline Error missing_file() { return {ErrorCode::damaged, file_is_missing}; }

/// Throws io_error if the data directory is not there, so that what is missing from an empty mount
/// point is not taken for lost or removed.
void require_mounted(Disk& disk, const std::filesystem::path& data_directory);

/// The segments under a data directory that this process can open. Those that have no file there
/// are read from `cold`, unless that is null.
std::shared_ptr<Segments> direct_segments(EventLoop& loop, std::filesystem::path data_directory,
                                          bool shared_file_system,
                                          std::shared_ptr<SegmentSource> cold = nullptr);

}  // namespace runnel
