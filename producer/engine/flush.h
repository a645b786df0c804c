#pragma once

#include <runnel/format/batch.h>
#include <runnel/writer_options.h>

#include <future>

#include "stream/base/buffer.h"

namespace runnel::producer {

/// Records that are written with one write and committed with one notification.
class Flush {
 public:
  Flush(std::shared_ptr<Buffer> buffer, Timestamp time);

  // While it fills, records lie in the order written, whatever their partitions.

  /// Room for one encoded record, which must then be kept or dropped.
  char* extend(std::size_t bytes) { return buffer_->extend(bytes); }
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
  void set_time(Timestamp time) { time_ = time; }

  [[nodiscard]] std::uint64_t records() const { return records_; }
  [[nodiscard]] std::size_t record_bytes() const { return record_bytes_; }

  /// Sorts the records into one batch for each partition. No record may be added afterwards.
  void pack(BufferPool& pool, std::uint32_t partitions);
  /// Fills in the batch headers for this place. It may be called again for another.
  void place(format::BatchHeader common);

  [[nodiscard]] std::span<const char> bytes() const { return buffer_->span(); }
  [[nodiscard]] const std::vector<format::Extent>& extents() const { return extents_; }

  /// Each record's place, in the order written, given the first offset of each extent.
  [[nodiscard]] std::vector<RecordPosition> positions(
      const std::vector<Offset>& first_offsets) const;

 private:
  struct Run {
    std::uint32_t partition;
    std::uint32_t records;
    std::uint32_t bytes;
  };

  std::shared_ptr<Buffer> buffer_;
  Timestamp time_;
  std::vector<Run> runs_;
  std::uint64_t records_ = 0;
  std::size_t record_bytes_ = 0;
  std::vector<format::Extent> extents_;
};

}  // namespace runnel::producer
