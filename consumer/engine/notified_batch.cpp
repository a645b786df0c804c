#include "consumer/engine/notified_batch.h"

#include "stream/base/damage.h"

namespace runnel::consumer {
namespace {

std::string offsets_of(const Batch& batch) {
  return fmt::format("offsets {} to {} of partition {} of topic {}", batch.first_offset,
                     batch.end_offset - 1, batch.partition->index, quote(batch.partition->topic));
}

}  // namespace

MaybeError open_batch(Batch& batch, const wire::Notification& notification, std::string_view bytes,
                      const std::filesystem::path& path) {
  if (const auto defect = format::check_batch(bytes, SegmentId{notification.segment()},
                                              from_wire(notification.extent()))) {
    const ErrorCode code =
        defect == format::newer_batch ? ErrorCode::unsupported_version : ErrorCode::damaged;
    return unreadable(batch, notification, path, {code, std::string{*defect}});
  }
  const Offset wanted = std::exchange(batch.first_offset, notification.first_offset());
  batch.next = bytes.data() + sizeof(format::BatchHeader);
  batch.time =
      Timestamp{std::chrono::nanoseconds{format::load<format::BatchHeader>(bytes.data()).time_ns}};
  while (batch.first_offset < wanted) batch.pop_front();
  return std::nullopt;
}

Error unreadable(const Batch& batch, const wire::Notification& notification,
                 const std::filesystem::path& path, const Error& cause) {
  const Damage damage{batch.partition->topic,
                      batch.partition->index,
                      notification.first_offset(),
                      notification.end_offset(),
                      path,
                      FilePosition{notification.extent().file_offset()},
                      cause.what()};
  return {cause.code(), damage.describe()};
}

Error catalog_damage(const Batch& batch) {
  return make_error(ErrorCode::damaged, "cannot read {}: the broker's catalog is damaged",
                    offsets_of(batch));
}

Gap gap_of(const Batch& batch, wire::Content content) {
  const bool deleted = content == wire::Content::Deleted;
  return {
      batch.partition->topic,
      batch.partition->index,
      batch.first_offset,
      batch.end_offset,
      deleted ? Gap::Cause::deleted : Gap::Cause::lost,
      offsets_of(batch) +
          (deleted ? " were deleted before they were read"
                   : " were skipped: the topic is buffered, and a crash may have lost records")};
}

}  // namespace runnel::consumer
