#include "consumer/engine/notified_batch.h"

#include "format/rewritten.h"
#include "stream/base/damage.h"
#include "stream/base/rare_path.h"

namespace runnel::consumer {
namespace {

std::string offsets_of(const Batch& batch) {
  return fmt::format("offsets {} to {} of partition {} of topic {}", batch.first_offset,
                     batch.end_offset - 1, batch.partition->index, quote(batch.partition->topic));
}

/// What a batch needs kept when its offsets are not consecutive.
struct Sparse {
  std::shared_ptr<const void> source;
  std::string kept_records;
  std::vector<Offset> offsets;
};

void list_offsets(Batch& batch, const std::shared_ptr<Sparse>& sparse) {
  sparse->offsets.push_back(UINT64_MAX);
  batch.offsets = sparse->offsets;
  batch.first_offset = std::min(sparse->offsets.front(), batch.end_offset);
  batch.memory = sparse;
}

void follow_runs(Batch& batch, std::span<const format::Run> runs) {
  const auto sparse = std::make_shared<Sparse>(Sparse{.source = batch.memory});
  for (const format::Run& run : runs) {
    for (Offset offset = run.first_offset; offset < run.end_offset(); ++offset)
      sparse->offsets.push_back(offset);
  }
  list_offsets(batch, sparse);
}

void keep_only(Batch& batch, const EventWindow& window) {
  const auto sparse = std::make_shared<Sparse>();
  for (; !batch.empty(); batch.pop_front()) {
    const Timestamp time = format::decode_record(batch.next).timestamp.value_or(batch.time);
    if (!window.covers({time, time})) continue;
    sparse->kept_records.append(batch.next, format::next_record(batch.next));
    sparse->offsets.push_back(batch.first_offset);
  }
  batch.next = sparse->kept_records.data();
  list_offsets(batch, sparse);
}

}  // namespace

EventWindow EventWindow::between(std::optional<From> from, std::optional<From> to) {
  EventWindow window;
  if (from && from->kind == From::Kind::event_time) window.earliest = from->as_time();
  if (to && to->kind == From::Kind::event_time)
    window.latest = std::max(to->as_time(), Timestamp::min() + 1ns) - 1ns;
  return window;
}

bool NotifiedBatch::is_worth_asking_again(std::optional<BatchPlace>& rechecked) const {
  if (!failure || notification.content() != wire::Content::Batch) return false;
  // The relay's permit for a file ends with its connection, and a new notification renews it.
  const bool lacks_a_permit = failure->code() == ErrorCode::not_granted;
  // The broker deletes or replaces a batch before it frees the bytes. So a batch is only damaged if
  // the broker names the same place for it a second time.
  if (!lacks_a_permit &&
      (failure->code() != ErrorCode::damaged || std::exchange(rechecked, place()) == place()))
    return false;
  rare_path<"reader: it asks again for a batch that it cannot read">();
  return true;
}

Result<> open_batch(Batch& batch, const wire::Notification& notification, std::string_view bytes,
                    const std::filesystem::path& path, const EventWindow& window) {
  format::BatchContent content;
  auto defect = format::check_batch(bytes, SegmentId{notification.segment()},
                                    from_wire(notification.extent()), content);
  if (!defect &&
      !format::has_offsets(content, notification.first_offset(), notification.end_offset()))
    defect = format::other_offsets;
  if (defect) {
    const ErrorCode code =
        defect == format::newer_batch ? ErrorCode::unsupported_version : ErrorCode::damaged;
    return tl::unexpected{unreadable(batch, notification, path, {code, std::string{*defect}})};
  }
  const Offset wanted = std::exchange(batch.first_offset, notification.first_offset());
  batch.next = content.records.data();
  batch.time = content.header.time();
  if (content.unpacked) batch.memory = content.unpacked;
  if (batch.size() != content.header.record_count) follow_runs(batch, content.runs);
  while (batch.first_offset < wanted) batch.pop_front();
  if (!window.covers(from_wire(notification.summary()))) keep_only(batch, window);
  return {};
}

bool can_be_passed(const wire::Notification& notification, const EventWindow& window) {
  return notification.content() == wire::Content::Compacted ||
         (notification.content() == wire::Content::Batch &&
          !window.meets(from_wire(notification.summary())));
}

Error unreadable(const Batch& batch, const wire::Notification& notification,
                 const std::filesystem::path& path, const Error& cause) {
  const Damage damage{batch.partition->topic,
                      batch.partition->index,
                      notification.first_offset(),
                      notification.end_offset(),
                      path,
                      FilePosition{notification.extent().file_offset()},
                      cause.what(),
                      notification.is_cold()};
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
