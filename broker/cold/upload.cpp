#include "broker/cold/upload.h"

#include "stream/base/rare_path.h"
#include "stream/io/segment_reader.h"
#include "stream/io/segments.h"

namespace runnel::broker {
namespace {

constexpr std::uint64_t most_parts = 10'000;
// The file is read in small pieces and past the page cache, because writers' syncs wait behind each
// read and its read-ahead.
constexpr std::size_t bytes_per_read = 128_KiB;
constexpr const char* other_bytes = "the cold store gives back other bytes than it was given";

std::uint64_t whole_blocks(std::uint64_t bytes) {
  return raw(format::next_block(FilePosition{bytes}));
}

}  // namespace

Upload::Upload(const Config& config, Disk& disk, const ColdObject& object)
    : cold_{*config.cold},
      disk_{disk},
      marks_{disk, config.data_directory},
      path_{format::segment_path(config.data_directory, object.topic, object.segment)},
      is_shared_{config.shared_file_system},
      object_{object},
      part_bytes_{
          whole_blocks(std::max(config.thresholds.cold_part_bytes, object.size / most_parts + 1))},
      copy_{std::make_shared<ObjectFile>(std::bind_front(&Upload::read_back, this),
                                         config.thresholds.cold_block_bytes)} {}

std::shared_ptr<File> Upload::open() {
  std::shared_ptr<File> file = disk_.open(path_);
  if (!file) throw missing_file();
  return file;
}

std::string_view Upload::read_part() {
  if (!file_) {
    file_ = open();
    file_->set_direct(!is_shared_);
    part_.extend(std::max(bytes_per_read, std::min(part_bytes_, whole_blocks(object_.size))));
  }
  const FilePosition first{tags_.size() * part_bytes_};
  const std::uint64_t size = std::min(part_bytes_, object_.size - raw(first));
  // This host may have cached a page before another one filled it.
  if (is_shared_) file_->forget_cache_now(first, size);
  for (std::size_t at = 0; at < size; at += bytes_per_read) {
    const std::span<char> piece =
        part_.span().subspan(at, std::min(bytes_per_read, whole_blocks(size) - at));
    // A flush that a buffered topic has lost may have been the file's last.
    std::ranges::fill(piece.subspan(file_->read_into_now(first + at, piece)), '\0');
  }
  return {part_.data(), size};
}

void Upload::send_part() {
  ObjectStore& store = *cold_.objects;
  const std::string key = object_.key();
  const std::string_view bytes = read_part();
  if (bytes.size() == object_.size) {
    store.put(key, bytes);
  } else {
    if (tags_.empty()) upload_ = store.begin_upload(key);
    tags_.push_back(store.put_part(key, upload_, tags_.size() + 1, bytes));
  }
  sent_checksum_ = format::crc32c(bytes, sent_checksum_);
  cold_.uploaded_bytes += bytes.size();
  if (!tags_.empty()) {
    if (tags_.size() * part_bytes_ < object_.size) return;
    rare_path<"cold: an object is joined from parts">();
    store.complete_upload(key, upload_, tags_);
    // If the answer to an earlier try of begin_upload() was lost, that try has left an upload open.
    store.abort_uploads(key);
  }
  is_sent_ = true;
}

std::size_t Upload::read_back(FilePosition position, std::span<char> block) {
  // The checksum needs every byte, so this also fetches the earlier blocks in which no batch was
  // wanted.
  for (std::uint64_t first = std::min(read_back_bytes_, raw(position));; first += block.size()) {
    const std::size_t count = cold_.objects->get(object_.key(), first, block);
    if (first == read_back_bytes_) {
      read_back_checksum_ = format::crc32c({block.data(), count}, read_back_checksum_);
      read_back_bytes_ += block.size();
    }
    if (first == raw(position)) return count;
  }
}

void Upload::check_the_rest() {
  copy_->read_now(FilePosition{object_.size - 1}, 1);
  if (read_back_checksum_ != sent_checksum_) throw Error{ErrorCode::damaged, other_bytes};
  // A full disk must not keep the file from going, so a failure is ignored. The Collector adds the
  // mark once the file has made room.
  std::ignore = attempt([this] { marks_.add(object_); });
}

void Upload::check(std::span<const StoredFlush> flushes) {
  SegmentReader reader{*copy_};
  for (const StoredFlush& flush : flushes) {
    for (const PlacedExtent& placed : flush.extents) {
      if (!reader.read(object_.segment, placed.extent)) continue;
      rare_path<"cold: an object fails its check">();
      const auto defect = SegmentReader{*open()}.read(object_.segment, placed.extent);
      throw make_error(ErrorCode::damaged, "at byte {}, {}", raw(placed.extent.file_offset),
                       defect.value_or(other_bytes));
    }
  }
}

}  // namespace runnel::broker
