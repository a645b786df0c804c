#pragma once

#include <runnel/format/batch.h>
#include <runnel/writer_options.h>

#include "format/summary.h"
#include "format/wire.h"
#include "stream/base/buffer.h"
#include "stream/io/disk.h"

namespace runnel::producer {

/// A tag that is committed together with a record. The broker stores that record's offset with it.
struct RecordTag {
  /// The record's index in its bundle or flush.
  std::size_t record = 0;
  wire::TagT tag;
};

/// Where the records of a flush were committed, by the order in which they were written.
class FlushPositions {
 public:
  RecordPosition operator[](std::uint64_t record) const;

 private:
  friend class Flush;
  /// For each run of records with one partition, the index and the position of its first record.
  std::vector<std::pair<std::uint64_t, RecordPosition>> runs_;
};

/// Records that are written with one write and committed with one notification.
class Flush {
 public:
  /// The most that its records may take, and those of all the flushes of one commit.
  static constexpr std::uint64_t max_bytes = 128_MiB;

  Flush(std::shared_ptr<Buffer> buffer, Timestamp time);

  // While it fills, records lie in the order written, whatever their partitions.

  /// Room for one encoded record, which must then be kept or dropped.
  char* extend(std::size_t bytes) {
    char* const room = buffer_->extend(bytes);
    // The I/O thread last used this memory, on another core, so it is fetched ahead.
    __builtin_prefetch(room + 1024, 1);
    __builtin_prefetch(room + 1088, 1);
    return room;
  }
  /// All the bytes so far. They end with the room from extend(), if that is still open.
  [[nodiscard]] std::span<const char> bytes() const { return buffer_->span(); }
  void drop(std::size_t bytes) { buffer_->truncate(buffer_->size() - bytes); }
  void accept_record(std::uint32_t partition, std::size_t bytes) {
    if (runs_.empty() || runs_.back().partition != partition) runs_.push_back({partition, 0, 0});
    ++runs_.back().records;
    runs_.back().bytes += static_cast<std::uint32_t>(bytes);
    ++records_;
    record_bytes_ += bytes;
  }

  /// A new flush with the kept records, so that room that is claimed behind them can stay in place.
  [[nodiscard]] std::shared_ptr<Flush> copy_kept(BufferPool& pool) const;
  /// Call it if any record has a timestamp of its own.
  void note_event_time() { has_event_times_ = true; }
  void set_time(Timestamp time) { time_ = time; }

  void add_tag(RecordTag tag) {
    has_checked_tags_ = has_checked_tags_ || tag.tag.is_checked;
    tags_.push_back(std::move(tag));
  }
  /// Whether the broker may refuse this flush because of a tag.
  [[nodiscard]] bool has_checked_tags() const { return has_checked_tags_; }
  /// Removes the tags of a packed flush, and returns them in the form that the broker takes.
  std::vector<wire::TagT> take_tags();

  [[nodiscard]] std::uint64_t records() const { return records_; }
  [[nodiscard]] std::size_t record_bytes() const { return record_bytes_; }

  /// Plans one batch for each partition. No record may be added afterwards.
  void pack(BufferPool& pool);
  /// Compresses each batch for which that pays, before the flush is placed. It may run on another
  /// thread, while only the counts of records are used.
  void compress(Compression codec);
  [[nodiscard]] std::size_t packed_bytes() const { return packed_bytes_; }
  /// Lays the batches out for this place, with zeros after them up to `size`, and returns them.
  /// If they must be copied, it is into one of `rooms`. It may be called again for another place.
  std::span<const char> place(format::BatchHeader common, std::size_t size,
                              const RoomSource& rooms = {});

  [[nodiscard]] std::span<const char> batches() const { return placed_.bytes; }
  [[nodiscard]] const std::vector<format::Extent>& extents() const { return extents_; }
  [[nodiscard]] const std::vector<format::Summary>& summaries() const { return summaries_; }

  /// `first_offsets` has the offset of each extent's first record.
  [[nodiscard]] FlushPositions positions(const std::vector<Offset>& first_offsets) const;

 private:
  struct Run {
    std::uint32_t partition;
    std::uint32_t records;
    std::uint32_t bytes;
  };

  void summarise();
  void lay_out(std::size_t size, const RoomSource& rooms);
  void sort_into(char* batches, const Buffer& filled) const;

  /// The records in the order written. It is null once the flush is placed.
  std::shared_ptr<Buffer> buffer_;
  std::shared_ptr<BufferPool> pool_;
  Timestamp time_;
  std::vector<Run> runs_;
  std::uint64_t records_ = 0;
  std::size_t record_bytes_ = 0;
  std::vector<format::Extent> extents_;
  std::vector<format::Summary> summaries_;
  std::size_t packed_bytes_ = 0;
  std::vector<RecordTag> tags_;
  bool has_checked_tags_ = false;
  bool has_event_times_ = false;
  Compression codec_ = Compression::none;
  Room placed_;
};

}  // namespace runnel::producer
