#pragma once

#include <runnel/reader_options.h>
#include <runnel/records.h>

#include "stream/protocol/messages.h"

// From a notification to records, a gap or an error. In each, `batch` has the partition and the
// offsets that are wanted.
namespace runnel::consumer {

/// Checks what was read for `notification`, and points `batch` at its first wanted record in
/// `bytes`. `path` is for the message.
MaybeError open_batch(Batch& batch, const wire::Notification& notification, std::string_view bytes,
                      const std::filesystem::path& path);
/// For a read of it that failed.
Error unreadable(const Batch& batch, const wire::Notification& notification,
                 const std::filesystem::path& path, const Error& cause);
/// For a notification whose content is Damaged.
Error catalog_damage(const Batch& batch);
/// For one whose content is Deleted or Lost.
Gap gap_of(const Batch& batch, wire::Content content);

}  // namespace runnel::consumer
