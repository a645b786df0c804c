#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <set>
#include <unordered_map>

#include "broker/common/model.h"
#include "broker/common/sync_point.h"
#include "stream/base/errors.h"

namespace runnel::broker {

/// What the relay may write: it only appends, only to open segments, and only so far past what each
/// user has committed. The broker's thread and the relay's share it, and do no I/O under its lock.
/// Calls that name a direct writer's segment do nothing.
class Appends {
 public:
  struct Owner {
    UserId user{};
    Uuid topic;
    std::string topic_name;
    bool is_buffered = false;
  };

  // For the broker's thread.

  void open(SegmentId segment, Owner owner);
  /// Once `point` is reached, the segment's writer may know of the segment, and of the commit of
  /// its flush `sequence`.
  void reveal(SegmentId segment, std::uint64_t sequence, SyncPoint point);
  /// Call it before any answer goes out that waited for `point`.
  void note_synced(SyncPoint point);
  /// The position up to which the file has all that was sent. The file may be longer, with zeros.
  /// The result is empty for a segment that is not known here, to which the relay adds no more.
  std::optional<FilePosition> written_end(SegmentId segment);
  void commit(SegmentId segment, FilePosition end);
  void seal(SegmentId segment);
  bool is_being_written(SegmentId segment);
  /// Call it once the bytes past the commits of a sealed segment have been cut off.
  void forget(SegmentId segment);
  void clear();
  void set_cap(std::uint64_t max_bytes, std::uint64_t stored_bytes);

  // For the relay's thread.

  /// Throws not_granted if the segment takes no bytes.
  Owner owner_of(SegmentId segment);
  bool is_open(SegmentId segment);
  struct Write {
    FilePosition position{};
    std::uint64_t bytes = 0;
    /// How many bytes the writer would like to have allocated behind the write.
    std::uint64_t ahead = 0;
    /// The latest flush that the bytes say was committed.
    std::uint64_t answered_sequence = 0;
  };
  /// Throws unless the write may be made. Returns how long the file may then get.
  FilePosition begin(SegmentId segment, const Write& write);
  void finish(SegmentId segment, FilePosition position, bool has_failed);

 private:
  struct Tail {
    Owner owner;
    /// The last flush whose commit the writer may know of. It is empty until the segment's own row
    /// is durable.
    std::optional<std::uint64_t> answered_sequence;
    FilePosition committed{};
    FilePosition submitted{};
    /// The file is no longer than this.
    FilePosition reach{};
    /// The starts of the writes under way, and of the first that has failed.
    std::multiset<FilePosition> unfinished;
    FilePosition failed{UINT64_MAX};
    bool is_sealed = false;

    [[nodiscard]] bool takes_bytes() const { return answered_sequence && !is_sealed; }
  };
  struct News {
    SegmentId segment{};
    std::uint64_t sequence = 0;
    SyncPoint point{};
  };

  Tail* find(SegmentId segment);
  Tail& open_tail(SegmentId segment);
  [[nodiscard]] std::uint64_t allowance_of(UserId user) const;

  std::mutex mutex_;
  std::unordered_map<SegmentId, Tail> tails_;
  /// The sum of each user's tails, from `committed` to `reach`.
  std::unordered_map<UserId, std::uint64_t> uncommitted_;
  /// Only the broker's thread uses it.
  std::deque<News> unsynced_;
  std::atomic<std::uint64_t> allowance_under_cap_ = UINT64_MAX;
};

Error not_granted(SegmentId segment);

}  // namespace runnel::broker
