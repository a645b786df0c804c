#include "broker/log/sealing.h"

#include "stream/base/logging.h"
#include "stream/base/rare_path.h"
#include "stream/io/ring.h"
#include "stream/io/segment_reader.h"

namespace runnel::broker {

void tidy_sealed_segment(Disk& disk, const std::filesystem::path& path,
                         FilePosition committed_end) try {
  const auto file = disk.open(path);
  if (!file) return;
  disk.remove_now(ring_path(path));
  // Batches that were never committed stay, since salvage may want them.
  FilePosition end = committed_end;
  SegmentReader reader{*file};
  reader.walk(end, SegmentReader::AtDamage::stop, [&end](const format::BatchHeader& header) {
    end = header.position + header.batch_bytes();
    return true;
  });
  if (raw(end) >= file->size_now() || !reader.is_zeros(end, end + 2 * format::block_bytes)) return;
  rare_path<"freeing: the zeros behind a segment are cut off">();
  disk.truncate_now(path, end);
} catch (const Error& error) {
  log(LogLevel::info, "{}", error.what());
}

void cut_off_uncommitted(Disk& disk, const std::filesystem::path& path,
                         FilePosition committed_end) try {
  const auto file = disk.open(path);
  if (!file) return;
  FilePosition end = committed_end;
  SegmentReader{*file}.walk(end, SegmentReader::AtDamage::stop, [&end](const auto& header) {
    if (header.payload_bytes == 0) end = header.position + header.batch_bytes();
    return false;
  });
  if (raw(end) < file->size_now()) disk.truncate_now(path, end);
} catch (const Error& error) {
  log(LogLevel::warning, "{}", error.what());
}

}  // namespace runnel::broker
