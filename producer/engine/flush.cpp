#include "producer/engine/flush.h"

#include <utility>

namespace runnel::producer {
namespace {

constexpr std::size_t header_bytes = sizeof(format::BatchHeader);

}  // namespace

Flush::Flush(std::shared_ptr<Buffer> buffer, Timestamp time)
    : buffer_{std::move(buffer)}, time_{time} {
  buffer_->extend(header_bytes);
}

std::shared_ptr<Flush> Flush::copy_kept(BufferPool& pool) const {
  auto kept = std::make_shared<Flush>(pool.take(0, record_bytes_), time_);
  std::memcpy(kept->extend(record_bytes_), bytes().data() + header_bytes, record_bytes_);
  kept->runs_ = runs_;
  kept->records_ = records_;
  kept->record_bytes_ = record_bytes_;
  return kept;
}

void Flush::pack(BufferPool& pool, std::uint32_t partitions) {
  if (runs_.size() == 1) {
    // Already one batch, with room for its header in front.
    extents_.push_back({runs_[0].partition, runs_[0].records, bytes().size(), {}});
    return;
  }
  std::vector<Run> totals(partitions);
  for (const Run& run : runs_) {
    totals[run.partition].records += run.records;
    totals[run.partition].bytes += run.bytes;
  }
  std::vector<std::size_t> next(partitions);
  std::size_t size = 0;
  for (std::uint32_t partition = 0; partition < partitions; ++partition) {
    if (totals[partition].records == 0) continue;
    extents_.push_back(
        {partition, totals[partition].records, header_bytes + totals[partition].bytes, {}});
    next[partition] = size + header_bytes;
    size += extents_.back().num_bytes;
  }
  std::shared_ptr<Buffer> sorted = pool.take(size);
  char* const to = sorted->data();
  const char* from = bytes().data() + header_bytes;
  for (const Run& run : runs_) {
    std::memcpy(to + next[run.partition], from, run.bytes);
    next[run.partition] += run.bytes;
    from += run.bytes;
  }
  buffer_ = std::move(sorted);
}

std::vector<RecordPosition> Flush::positions(const std::vector<Offset>& first_offsets) const {
  std::vector<Offset> next(extents_.back().partition + 1);
  for (std::size_t index = 0; index < extents_.size(); ++index)
    next[extents_[index].partition] = first_offsets.at(index);
  std::vector<RecordPosition> result;
  result.reserve(records_);
  for (const Run& run : runs_) {
    for (std::uint32_t count = 0; count < run.records; ++count)
      result.push_back({run.partition, next[run.partition]++});
  }
  return result;
}

void Flush::place(format::BatchHeader common) {
  common.time_ns = time_.time_since_epoch().count();
  common.batches_after = static_cast<std::uint16_t>(extents_.size());
  char* batch = buffer_->data();
  for (format::Extent& extent : extents_) {
    extent.file_offset = common.position;
    common.partition = static_cast<std::uint16_t>(extent.partition);
    common.record_count = extent.new_records;
    common.payload_bytes = static_cast<std::uint32_t>(extent.num_bytes - header_bytes);
    --common.batches_after;
    format::seal_batch(batch, common);
    batch += extent.num_bytes;
    common.position = common.position + extent.num_bytes;
  }
}

}  // namespace runnel::producer
