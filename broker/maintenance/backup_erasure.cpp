#include "broker/maintenance/backup_erasure.h"

#include <fcntl.h>

#include "broker/catalog/flush_table.h"
#include "broker/catalog/segment_table.h"
#include "broker/catalog/topic_table.h"
#include "stream/base/descriptor.h"
#include "stream/io/segment_reader.h"

namespace runnel::broker {
namespace {

using Gaps = std::vector<std::pair<FilePosition, FilePosition>>;

/// For each segment, the committed bytes that are in none of the topic's flushes.
std::map<SegmentId, Gaps> gaps_in(Catalog& catalog, const Topic& topic) {
  std::map<SegmentId, Gaps> gaps;
  std::map<SegmentId, FilePosition> passed;
  const auto pass = [&](SegmentId segment, FilePosition first, FilePosition end) {
    FilePosition& last = passed.try_emplace(segment, format::first_batch_position).first->second;
    if (last < first) gaps[segment].emplace_back(last, first);
    last = end;
  };
  FlushTable{catalog}.scan(topic, topic.floor.flush, [&](const StoredFlush& flush) {
    pass(flush.segment, flush.extents.front().extent.file_offset, flush.end());
    return true;
  });
  for (const auto& [segment, end] : SegmentTable{catalog}.committed_ends(topic.key))
    pass(segment, end, end);
  return gaps;
}

void punch_gaps(File& file, const std::filesystem::path& path, const Gaps& gaps) {
  const Descriptor writable{::open(path.c_str(), O_WRONLY | O_CLOEXEC)};
  if (!writable) throw file_error("open", path, errno);
  SegmentReader reader{file};
  bool has_punched = false;
  for (const auto& [start, end] : gaps) {
    // A rewritten flush is followed by a batch with no records, which a salvage needs.
    FilePosition first = start;
    reader.walk(first, SegmentReader::AtDamage::stop, [&first](const format::BatchHeader& header) {
      if (header.record_count == 0 && header.position == first)
        first = first + header.batch_bytes();
      return false;
    });
    if (first >= end || (end < first + format::block_bytes && reader.is_zeros(first, end)))
      continue;
    has_punched = true;
    if (::fallocate(writable.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                    static_cast<off_t>(raw(first)),
                    static_cast<off_t>(raw(end) - raw(first))) != 0 &&
        errno != EOPNOTSUPP)
      throw file_error("erase a part of", path, errno);
  }
  if (has_punched) file.sync_now();
}

}  // namespace

void erase_deleted_records(Disk& disk, const std::filesystem::path& backup, Catalog& catalog) {
  for (const Topic& topic : TopicTable{catalog}.all()) {
    if (topic.compacted_ends.empty() && topic.floor.flush == 0) continue;
    for (const auto& [segment, gaps] : gaps_in(catalog, topic)) {
      const auto path = format::segment_path(backup, topic.id, segment);
      if (const auto file = disk.open(path)) punch_gaps(*file, path, gaps);
    }
  }
}

}  // namespace runnel::broker
