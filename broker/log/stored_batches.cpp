#include "broker/log/stored_batches.h"

#include "stream/base/damage.h"
#include "stream/io/segments.h"

namespace runnel::broker {

const format::BatchContent& StoredBatches::read(SegmentId segment, const PlacedExtent& placed) {
  if (!file_ || segment_ != segment) {
    file_ = files_.open(topic_id_, segment);
    segment_ = segment;
  }
  std::optional<std::string_view> defect = file_is_missing;
  if (file_) defect = reader_.emplace(*file_).read(segment, placed.extent);
  if (file_ && defect) {
    // This host may have cached the page before another one filled it.
    file_->forget_cache_now(placed.extent.file_offset, placed.extent.num_bytes);
    defect = reader_->read(segment, placed.extent);
  }
  if (!defect && !format::has_offsets(reader_->content(), placed.first_offset, placed.end_offset()))
    defect = format::other_offsets;
  if (!defect) return reader_->content();
  const Damage damage{topic_,
                      placed.extent.partition,
                      placed.first_offset,
                      placed.end_offset(),
                      files_.path_of(topic_id_, segment),
                      placed.extent.file_offset,
                      std::string{*defect},
                      dynamic_cast<const ObjectFile*>(file_.get()) != nullptr};
  throw Error{ErrorCode::damaged, damage.describe()};
}

}  // namespace runnel::broker
