#include "producer/engine/flush.h"

#include <algorithm>
#include <utility>

#include "format/packing.h"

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
  std::memcpy(kept->extend(record_bytes_), buffer_->data() + header_bytes, record_bytes_);
  kept->runs_ = runs_;
  kept->records_ = records_;
  kept->record_bytes_ = record_bytes_;
  kept->has_event_times_ = has_event_times_;
  return kept;
}

void Flush::pack(BufferPool& pool) {
  pool_ = pool.shared_from_this();
  if (runs_.size() == 1) {
    // The records form one batch already, and the buffer has room for its header in front.
    extents_.push_back({runs_[0].partition, runs_[0].records, header_bytes + record_bytes_, {}});
  } else {
    std::vector<Run> totals;
    for (const Run& run : runs_) {
      if (run.partition >= totals.size()) totals.resize(run.partition + 1);
      totals[run.partition].records += run.records;
      totals[run.partition].bytes += run.bytes;
    }
    for (std::uint32_t partition = 0; partition < totals.size(); ++partition) {
      const Run& total = totals[partition];
      if (total.records > 0)
        extents_.push_back({partition, total.records, header_bytes + total.bytes, {}});
    }
  }
  packed_bytes_ = extents_.size() * header_bytes + record_bytes_;
  summarise();
}

void Flush::summarise() {
  summaries_.assign(extents_.size(), {time_, time_});
  if (!has_event_times_) return;
  std::vector by_partition(extents_.back().partition + 1, format::Summary::of_no_record());
  const char* records = buffer_->data() + header_bytes;
  for (const Run& run : runs_) {
    by_partition[run.partition].add({records, run.bytes}, time_);
    records += run.bytes;
  }
  for (std::size_t index = 0; index < extents_.size(); ++index)
    summaries_[index] = by_partition[extents_[index].partition];
}

void Flush::compress(Compression codec) {
  lay_out(packed_bytes_, {});
  const std::shared_ptr<Buffer> scratch = pool_->take(packed_bytes_);
  std::string_view rest{placed_.bytes.data(), packed_bytes_};
  std::size_t size = 0;
  for (std::size_t index = 0; index < extents_.size(); ++index) {
    const std::string_view plain = rest.substr(0, extents_[index].num_bytes).substr(header_bytes);
    rest.remove_prefix(extents_[index].num_bytes);
    const std::span<char> room = scratch->span().subspan(size + header_bytes, plain.size());
    const std::optional<std::size_t> packed = format::pack(codec, plain, room);
    if (packed) summaries_[index].unpacked_bytes = plain.size();
    if (!packed) std::ranges::copy(plain, room.data());
    size += extents_[index].num_bytes = header_bytes + packed.value_or(plain.size());
  }
  placed_ = {scratch->span(), scratch};
  packed_bytes_ = size;
  codec_ = codec;
}

void Flush::sort_into(char* batches, const Buffer& filled) const {
  std::vector<char*> next(extents_.back().partition + 1);
  for (const format::Extent& extent : extents_) {
    next[extent.partition] = batches + header_bytes;
    batches += extent.num_bytes;
  }
  const char* from = filled.data() + header_bytes;
  for (const Run& run : runs_) {
    std::memcpy(next[run.partition], from, run.bytes);
    next[run.partition] += run.bytes;
    from += run.bytes;
  }
}

RecordPosition FlushPositions::operator[](std::uint64_t record) const {
  const auto after =
      std::ranges::upper_bound(runs_, record, {}, [](const auto& run) { return run.first; });
  const auto& [first, position] = *std::prev(after);
  return {position.partition, position.offset + (record - first)};
}

FlushPositions Flush::positions(const std::vector<Offset>& first_offsets) const {
  std::vector<Offset> next(extents_.back().partition + 1);
  for (std::size_t index = 0; index < extents_.size(); ++index)
    next[extents_[index].partition] = first_offsets.at(index);
  FlushPositions result;
  result.runs_.reserve(runs_.size());
  for (std::uint64_t record = 0; const Run& run : runs_) {
    result.runs_.emplace_back(record, RecordPosition{run.partition, next[run.partition]});
    record += run.records;
    next[run.partition] += run.records;
  }
  return result;
}

std::vector<wire::TagT> Flush::take_tags() {
  if (tags_.empty()) return {};
  // A tag's offset counts from the start of its batch. The broker adds the batch's first offset.
  const FlushPositions in_batch = positions(std::vector<Offset>(extents_.size()));
  std::vector<wire::TagT> tags;
  tags.reserve(tags_.size());
  for (auto& [record, tag] : std::exchange(tags_, {})) {
    const RecordPosition position = in_batch[record];
    tag.partition = position.partition;
    tag.offset = position.offset;
    tags.push_back(std::move(tag));
  }
  return tags;
}

void Flush::lay_out(std::size_t size, const RoomSource& rooms) {
  // Letting the buffer go at once keeps the few that are in use in the processor's cache.
  const std::shared_ptr<Buffer> filled = std::exchange(buffer_, nullptr);
  if (filled && runs_.size() == 1 && (filled->is_borrowed() || !rooms)) {
    filled->extend(size - packed_bytes());
    placed_ = {filled->span(), filled};
    return;
  }
  Room room = rooms ? rooms(size) : Room{};
  if (!room.keeper) {
    const std::shared_ptr<Buffer> own = pool_->take(size);
    room = {own->span(), own};
  }
  if (filled) sort_into(room.bytes.data(), *filled);
  if (!filled) std::ranges::copy(placed_.bytes.first(packed_bytes()), room.bytes.data());
  placed_ = std::move(room);
}

std::span<const char> Flush::place(format::BatchHeader common, std::size_t size,
                                   const RoomSource& rooms) {
  lay_out(size, rooms);
  std::ranges::fill(placed_.bytes.subspan(packed_bytes()), '\0');
  common.time_ns = time_.time_since_epoch().count();
  common.batches_after = static_cast<std::uint16_t>(extents_.size());
  char* batch = placed_.bytes.data();
  auto summary = summaries_.begin();
  for (format::Extent& extent : extents_) {
    extent.file_offset = common.position;
    common.codec = raw((summary++)->unpacked_bytes > 0 ? codec_ : Compression::none);
    common.partition = static_cast<std::uint16_t>(extent.partition);
    common.record_count = extent.new_records;
    common.payload_bytes = static_cast<std::uint32_t>(extent.num_bytes - header_bytes);
    --common.batches_after;
    format::seal_batch(batch, common);
    batch += extent.num_bytes;
    common.position = common.position + extent.num_bytes;
  }
  return placed_.bytes;
}

}  // namespace runnel::producer
