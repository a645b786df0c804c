#pragma once

#include <runnel/reader_options.h>
#include <runnel/records.h>

#include "stream/protocol/messages.h"

// From a notification to records, a gap or an error. In each, `batch` has the partition and the
// offsets that are wanted.
namespace runnel::consumer {

/// The event times that are wanted.
struct EventWindow {
  Timestamp earliest = Timestamp::min();
  Timestamp latest = Timestamp::max();

  static EventWindow between(std::optional<From> from, std::optional<From> to);
  /// A group's stored position comes ahead of `from`, which then says nothing of what is wanted.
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

/// Checks what was read for `notification`, and points `batch` at its first wanted record, if it
/// has any. `batch.memory` must keep `bytes`, and is replaced if the records lie elsewhere. `path`
/// is for the message.
MaybeError open_batch(Batch& batch, const wire::Notification& notification, std::string_view bytes,
                      const std::filesystem::path& path, const EventWindow& window = {});
/// Whether a notification stands for no record that is wanted, and for nothing to report.
bool can_be_passed(const wire::Notification& notification, const EventWindow& window = {});
/// For a read of it that failed.
Error unreadable(const Batch& batch, const wire::Notification& notification,
                 const std::filesystem::path& path, const Error& cause);
/// For a notification whose content is Damaged.
Error catalog_damage(const Batch& batch);
/// For one whose content is Deleted or Lost.
Gap gap_of(const Batch& batch, wire::Content content);

}  // namespace runnel::consumer
