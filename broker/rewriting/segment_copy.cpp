#include "broker/rewriting/segment_copy.h"

#include "broker/rewriting/keyed_scan.h"
#include "format/packing.h"
#include "stream/base/rare_path.h"

namespace runnel::broker {
namespace {

std::string header_of_copy(const Topic& topic, SegmentId draft) {
  return format::encode_segment_header(
      {.buffered = static_cast<std::uint8_t>(topic.buffered),
       .partitions = static_cast<std::uint16_t>(topic.partitions()),
       .topic = topic.id,
       .segment = draft,
       .writer = format::rewriter},
      topic.name);
}

/// Appends a record that has no time of its own, and gives it `time`. That is the first field after
/// the value.
void append_with_time(std::string& out, std::string_view record, Timestamp time) {
  const std::size_t value_end =
      format::record_prefix_bytes + format::load<std::uint32_t>(record.data());
  const auto word = format::load<std::uint32_t>(record.data() + 4);
  const std::int64_t nanoseconds = time.time_since_epoch().count();
  const std::size_t start = out.size();
  out.append(record.substr(0, value_end))
      .append(reinterpret_cast<const char*>(&nanoseconds), sizeof nanoseconds)
      .append(record.substr(value_end));
  format::store(&out[start + 4],
                static_cast<std::uint32_t>(word + sizeof nanoseconds) | format::has_timestamp);
}

}  // namespace

SegmentCopy::SegmentCopy(Disk& disk, SegmentFiles files, const Topic& topic, SegmentId draft,
                         Stretch stretch, Rules rules)
    : disk_{disk},
      path_{files.path_of(topic.id, draft)},
      segment_header_{header_of_copy(topic, draft)},
      codec_{topic.compression},
      buffered_{topic.buffered},
      stretch_{std::move(stretch)},
      rules_{std::move(rules)},
      file_{disk.create(path_)},
      source_{std::move(files), topic},
      result_{draft, format::first_batch_position, {}} {}

void SegmentCopy::step() {
  if (next_ == 0) file_->write_now({}, segment_header_);
  const FilePosition end_before = result_.end;
  const std::vector<StoredFlush>& sources = stretch_.flushes;
  for (std::uint64_t read = 0; next_ < sources.size() && read < rules_.flush_bytes; ++next_) {
    if (!may_join(sources[next_])) write_flush();
    try {
      take(sources[next_]);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::damaged) throw;
      return go_around_damage(error);
    }
    read += sources[next_].plain_bytes();
  }
  done_ = next_ == sources.size();
  if (done_) write_flush();
  // The copy is synced at each step, since other syncs on the same disk would wait behind one long
  // sync.
  if (done_ || result_.end != end_before) file_->sync_now();
  if (done_) disk_.sync_directory(path_.parent_path());
}

void SegmentCopy::go_around_damage(const Error& error) {
  rare_path<"rewriting: it goes around damage">();
  std::vector<StoredFlush>& sources = stretch_.flushes;
  const FlushIndex damaged = sources[next_].index;
  damage_.add({damaged, damaged + 1, error.what()});
  if (next_ == 0) {
    sources.erase(sources.begin());
    stretch_.first = damaged + 1;
  } else {
    sources.resize(next_);
    stretch_.end = sources.back().index + 1;
  }
  // The flush that is being made may have taken some batches of the damaged one, so it starts anew.
  next_ = first_;
  batches_.clear();
  gathered_bytes_ = 0;
}

bool SegmentCopy::may_join(const StoredFlush& source) const {
  if (batches_.empty()) return true;
  const StoredFlush& first = stretch_.flushes[first_];
  // Offsets that a buffered topic has lost must stay a gap between batches, which readers report.
  const auto follows_a_loss = [this](const PlacedExtent& placed) {
    const auto batch = batches_.find(placed.extent.partition);
    return batch != batches_.end() && batch->second.runs.back().end_offset() != placed.first_offset;
  };
  if (first.index < rules_.boundary && source.index >= rules_.boundary) return false;
  return gathered_bytes_ < rules_.flush_bytes && source.plain_bytes() < 4 * rules_.flush_bytes &&
         source.time - (first.time - first.span) <= rules_.longest_span &&
         !(buffered_ && std::ranges::any_of(source.extents, follows_a_loss));
}

bool SegmentCopy::keeps(const StoredFlush& source, std::uint32_t partition, Offset offset,
                        const format::StoredRecord& record) {
  if (!rules_.keys || !record.key) return true;
  if (rules_.keys->is_superseded(partition, *record.key, offset)) return false;
  if (!is_absent(record.value) || offset + 1 == rules_.ends[partition]) return true;
  if (source.index >= rules_.tombstones_before) return has_tombstones_ = true;
  rare_path<"compaction: a tombstone goes">();
  return false;
}

void SegmentCopy::take(const StoredFlush& source) {
  for (const PlacedExtent& placed : source.extents) {
    const std::uint32_t partition = placed.extent.partition;
    NewBatch* batch = nullptr;
    const auto keep = [&](const FoundRecord& found, const format::StoredRecord& record) {
      if (!keeps(source, partition, found.offset, record)) {
        has_left_out_any_ = true;
        return;
      }
      if (batch == nullptr) batch = &batches_[partition];
      add(*batch, found, record);
    };
    scan_with_keys(source_, source, placed, rules_.keys.get(), keep);
  }
}

void SegmentCopy::add(NewBatch& batch, const FoundRecord& found,
                      const format::StoredRecord& record) {
  if (batch.count++ == 0) batch.time = found.batch_time;
  if (record.timestamp || found.batch_time == batch.time) {
    batch.records += found.bytes;
  } else {
    append_with_time(batch.records, found.bytes, found.batch_time);
  }
  batch.summary.add(record.timestamp.value_or(found.batch_time));
  if (batch.runs.empty() || batch.runs.back().end_offset() != found.offset ||
      batch.runs.back().commit_time != found.commit_time)
    batch.runs.push_back({found.offset, 0, found.commit_time});
  ++batch.runs.back().records;
  gathered_bytes_ += found.bytes.size();
}

void SegmentCopy::append_batch(std::string& out, format::BatchHeader header,
                               std::string_view payload) const {
  const std::size_t start = out.size();
  header.codec |= format::rewritten;
  header.payload_bytes = static_cast<std::uint32_t>(payload.size());
  header.segment = result_.draft;
  header.position = result_.end + start;
  out.append(sizeof(format::BatchHeader), '\0').append(payload);
  format::seal_batch(&out[start], header);
}

void SegmentCopy::write_flush() {
  const auto sources = std::span{stretch_.flushes}.subspan(first_, next_ - first_);
  if (sources.empty()) return;
  StoredFlush flush{sources.back().index, result_.draft, sources.back().time};
  flush.span = flush.time - (sources.front().time - sources.front().span);
  std::string out;
  std::string packed;
  for (auto& [partition, batch] : batches_) {
    format::append_runs(batch.records, batch.runs);
    packed.resize(codec_ == Compression::none ? 0 : batch.records.size());
    const std::optional<std::size_t> size = format::pack(codec_, batch.records, packed);
    const std::string_view payload =
        size ? std::string_view{packed}.substr(0, *size) : batch.records;
    const Offset first = batch.runs.front().first_offset;
    batch.summary.holes = batch.runs.back().end_offset() - first - batch.count;
    batch.summary.unpacked_bytes = size ? batch.records.size() : 0;
    flush.extents.push_back({{partition, batch.count, sizeof(format::BatchHeader) + payload.size(),
                              result_.end + out.size()},
                             first,
                             batch.summary});
    append_batch(
        out,
        {.codec = raw(size ? codec_ : Compression::none),
         .partition = static_cast<std::uint16_t>(partition),
         .batches_after = static_cast<std::uint16_t>(batches_.size() - flush.extents.size()),
         .record_count = batch.count,
         .time_ns = batch.time.time_since_epoch().count()},
        payload);
  }
  const std::vector<format::Replaced> replaced = parts_of_segments(sources);
  append_batch(out, {},
               {reinterpret_cast<const char*>(replaced.data()), std::span{replaced}.size_bytes()});
  file_->write_now(result_.end, out);
  result_.end = result_.end + out.size();
  if (!flush.extents.empty()) result_.flushes.push_back(std::move(flush));
  batches_.clear();
  gathered_bytes_ = 0;
  first_ = next_;
}

}  // namespace runnel::broker
