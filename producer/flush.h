#pragma once

#include <runnel/format/batch.h>
#include <runnel/writer_options.h>

#include <future>

#include "stream/buffer.h"

namespace runnel::producer {

/// Records that are written with one write and committed with one notification.
class Flush {
 public:
  Flush(std::shared_ptr<Buffer> buffer, Timestamp time);

  // While it fills, records lie in the order written, whatever their partitions.

  /// Room for one encoded record, which must then be kept or dropped.
  char* extend(std::size_t bytes) { return buffer_->extend(bytes); }
  void drop(std::size_t bytes) { buffer_->truncate(buffer_->size() - bytes); }
  void keep(std::uint32_t partition, std::size_t bytes) {
    if (runs_.empty() || runs_.back().partition != partition) runs_.push_back({partition, 0, 0});
    ++runs_.back().records;
    runs_.back().bytes += static_cast<std::uint32_t>(bytes);
    ++records_;
    record_bytes_ += bytes;
  }

  /// Moves the kept records to a new flush, and leaves the `claimed` bytes behind them in place.
  std::shared_ptr<Flush> split_off(BufferPool& pool, std::size_t claimed);

  [[nodiscard]] std::uint64_t records() const { return records_; }
  [[nodiscard]] std::size_t record_bytes() const { return record_bytes_; }

  /// Sorts the records into one batch for each partition. No record may be added afterwards.
  void pack(BufferPool& pool, std::uint32_t partitions);
  /// Fills in the batch headers for this place. It may be called again for another.
  void place(format::BatchHeader common);

  [[nodiscard]] std::span<const char> bytes() const { return buffer_->span().subspan(start_); }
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
  /// Where the first header goes.
  std::size_t start_ = 0;
  Timestamp time_;
  std::vector<Run> runs_;
  std::uint64_t records_ = 0;
  std::size_t record_bytes_ = 0;
  std::vector<format::Extent> extents_;
};

}  // namespace runnel::producer
