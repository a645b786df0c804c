#include "broker/cold/upload.h"

#include "stream/base/rare_path.h"
#include "stream/io/segment_reader.h"
#include "stream/io/segments.h"

namespace runnel::broker {
namespace {

constexpr std::uint64_t most_parts = 10'000;

}  // namespace

Upload::Upload(const Config& config, Disk& disk, const ColdObject& object)
    : cold_{*config.cold},
      local_{disk, config.data_directory},
      is_shared_{config.shared_file_system},
      object_{object},
      part_bytes_{std::max(config.thresholds.cold_part_bytes, object.size / most_parts + 1)},
      copy_{std::make_shared<ObjectFile>(
          [store = cold_.objects.get(), key = object.key()](FilePosition position,
                                                            std::span<char> bytes) {
            return store->get(key, raw(position), bytes);
          },
          config.thresholds.cold_block_bytes)} {}

std::string Upload::read_part() {
  if (!file_) file_ = local_.open(object_.topic, object_.segment);
  if (!file_) throw missing_file();
  const FilePosition first{tags_.size() * part_bytes_};
  const std::uint64_t size = std::min(part_bytes_, object_.size - raw(first));
  // This host may have cached a page before another one filled it.
  if (is_shared_) file_->forget_cache_now(first, size);
  std::string bytes = file_->read_now(first, size);
  // A flush that a buffered topic has lost may have been the file's last.
  bytes.resize(size);
  return bytes;
}

void Upload::send_part() {
  ObjectStore& store = *cold_.objects;
  const std::string key = object_.key();
  const std::string bytes = read_part();
  if (bytes.size() == object_.size) {
    store.put(key, bytes);
  } else {
    if (tags_.empty()) upload_ = store.begin_upload(key);
    tags_.push_back(store.put_part(key, upload_, tags_.size() + 1, bytes));
  }
  cold_.uploaded_bytes += bytes.size();
  if (!tags_.empty()) {
    if (tags_.size() * part_bytes_ < object_.size) return;
    rare_path<"cold: an object is joined from parts">();
    store.complete_upload(key, upload_, tags_);
    // A beginning whose answer was lost has left another.
    store.abort_uploads(key);
  }
  is_sent_ = true;
}

void Upload::check(std::span<const StoredFlush> flushes) {
  SegmentReader reader{*copy_};
  for (const StoredFlush& flush : flushes) {
    for (const PlacedExtent& placed : flush.extents) {
      if (!reader.read(object_.segment, placed.extent)) continue;
      rare_path<"cold: an object fails its check">();
      const auto defect = SegmentReader{*file_}.read(object_.segment, placed.extent);
      throw make_error(ErrorCode::damaged, "at byte {}, {}", raw(placed.extent.file_offset),
                       defect.value_or("the cold store gives back other bytes than it was given"));
    }
  }
}

}  // namespace runnel::broker
