#include "broker/common/segment_files.h"

#include <runnel/format/segment.h>

#include <algorithm>

namespace runnel::broker {
namespace {

constexpr std::size_t most_open_objects = 16;

}  // namespace

std::string ObjectFile::read_now(FilePosition position, std::size_t bytes) {
  std::string result;
  while (result.size() < bytes) {
    const std::uint64_t next = raw(position) + result.size();
    if (index_ != next / block_bytes_) {
      index_.reset();
      block_.resize(block_bytes_);
      block_.resize(fetch_(FilePosition{next - next % block_bytes_}, block_));
      index_ = next / block_bytes_;
    }
    if (next % block_bytes_ >= block_.size()) break;
    result.append(block_, next % block_bytes_, bytes - result.size());
  }
  return result;
}

std::filesystem::path SegmentFiles::path_of(const Uuid& topic, SegmentId segment) const {
  return format::segment_path(root_, topic, segment);
}

std::shared_ptr<ReadableFile> SegmentFiles::open(const Uuid& topic, SegmentId segment) {
  const auto known = std::ranges::find(objects_, segment, [](auto& entry) { return entry.first; });
  if (known != objects_.end()) {
    objects_.splice(objects_.begin(), objects_, known);
    return known->second;
  }
  // The file is tried first. It is unlinked only once its object is in the index, so one of the two
  // is always found.
  std::shared_ptr<ReadableFile> file = disk_.open(path_of(topic, segment));
  if (file || !open_object_) return file;
  file = open_object_(segment);
  if (file) objects_.emplace_front(segment, file);
  if (objects_.size() > most_open_objects) objects_.pop_back();
  return file;
}

std::shared_ptr<ReadableFile> open_object(ColdStore& cold, const ColdObject& object,
                                          std::size_t block_bytes) {
  return std::make_shared<ObjectFile>(std::bind_front(&ColdStore::fetch, &cold, object),
                                      block_bytes);
}

SegmentFiles::OpenObject objects_in(ColdStore* cold, std::size_t block_bytes) {
  if (cold == nullptr) return {};
  return [cold, block_bytes](SegmentId segment) {
    const std::optional<ColdObject> object = cold->index.find(segment);
    return object ? open_object(*cold, *object, block_bytes) : nullptr;
  };
}

}  // namespace runnel::broker
