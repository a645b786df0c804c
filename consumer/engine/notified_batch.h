#pragma once

#include <runnel/reader_options.h>
#include <runnel/records.h>

#include "stream/io/event_loop.h"
#include "stream/protocol/messages.h"

// What turns a notification into records, a gap or an error. Each function's `batch` has the
// partition and the offsets that are wanted.
namespace runnel::consumer {

/// The event times that are wanted.
struct EventWindow {
  Timestamp earliest = Timestamp::min();
  Timestamp latest = Timestamp::max();

  static EventWindow between(std::optional<From> from, std::optional<From> to);
  /// A group's stored position overrides `from`, so for a group only `to` limits the window.
  static EventWindow of(const ReaderOptions& options) {
    return between(options.group.empty() ? std::optional{options.from} : std::nullopt, options.to);
  }
  [[nodiscard]] bool covers(const format::Summary& batch) const {
    return earliest <= batch.earliest && batch.latest <= latest;
  }
  [[nodiscard]] bool meets(const format::Summary& batch) const {
    return earliest <= batch.latest && batch.earliest <= latest;
  }
  auto operator<=>(const EventWindow&) const = default;
};

/// A batch's segment, and its position there.
using BatchPlace = std::pair<std::uint64_t, std::uint64_t>;

/// A notification, and what has come of reading its batch.
struct NotifiedBatch {
  wire::Notification notification;
  /// The records that are wanted. Their memory is set once they are loaded.
  Batch batch;
  /// Why they cannot be read.
  std::optional<Error> failure{};
  Instant announced_at{};

  [[nodiscard]] BatchPlace place() const {
    return {notification.segment(), notification.extent().file_offset()};
  }
  /// Whether to get a new notification for these offsets instead of reporting the failure.
  /// `rechecked` is the caller's note of the last place that it has asked about.
  bool is_worth_asking_again(std::optional<BatchPlace>& rechecked) const;
};

/// Checks what was read for `notification`, and points `batch` at its first wanted record, if it
/// has any. `batch.memory` must keep `bytes`, and is replaced if the records lie elsewhere. `path`
/// is for the message.
Result<> open_batch(Batch& batch, const wire::Notification& notification, std::string_view bytes,
                    const std::filesystem::path& path, const EventWindow& window = {});
/// Whether a notification stands for no record that is wanted, and for nothing to report.
bool can_be_passed(const wire::Notification& notification, const EventWindow& window = {});
/// The error for a batch whose read has failed with `cause`.
Error unreadable(const Batch& batch, const wire::Notification& notification,
                 const std::filesystem::path& path, const Error& cause);
/// The error for a notification whose content is Damaged.
Error catalog_damage(const Batch& batch);
/// The gap for a notification whose content is Deleted or Lost.
Gap gap_of(const Batch& batch, wire::Content content);

}  // namespace runnel::consumer
