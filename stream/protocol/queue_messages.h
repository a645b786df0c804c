#pragma once

#include <runnel/format/record.h>

#include "stream/base/base64.h"
#include "stream/base/names.h"
#include "stream/base/queue_limits.h"
#include "stream/protocol/messages.h"

// What the broker and its clients must agree on about work queues, beside the messages themselves.
namespace runnel::queue {

/// The topic of a queue's items. The group whose position is the queue's floor has this name too.
/// Throws invalid_name.
inline std::string items_topic(std::string_view queue) {
  check_name("queue", queue);
  if (queue.size() > limits::name_bytes)
    throw Error{ErrorCode::invalid_name, "a queue's name has at most 240 bytes"};
  return std::string{queue_prefix}.append(queue);
}

inline Error no_such_queue(std::string_view queue) {
  return {ErrorCode::unknown_topic, "there is no queue " + quote(queue)};
}

// An item's dedup id and its delay are tags of the commit that adds it, so that no crash can part
// them from the item.

inline constexpr std::string_view id_tag_prefix = "queue/id/";
inline std::string id_tag_name(std::string_view dedup_id) {
  return std::string{id_tag_prefix} + to_base64(dedup_id);
}

/// The broker does not store a tag of this name. It delays the items from the tag's offset on.
inline constexpr std::string_view delay_tag_name = "queue/delay";
/// The value of that tag, exactly as sent.
struct DelayTag {
  std::uint32_t items = 0;
  std::uint32_t milliseconds = 0;

  [[nodiscard]] std::string bytes() const {
    return {reinterpret_cast<const char*>(this), sizeof *this};
  }
  /// A value of the wrong size gives no items.
  static DelayTag of(const wire::TagT& tag) {
    return tag.value.size() == sizeof(DelayTag) ? format::load<DelayTag>(tag.value.data())
                                                : DelayTag{};
  }
};
static_assert(limits::delay.count() <= UINT32_MAX);

}  // namespace runnel::queue
