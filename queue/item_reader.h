#pragma once

#include "async/shared_reads.h"

namespace runnel::queue {

inline Error items_deleted() {
  return {ErrorCode::topic_deleted, "the queue's items were deleted"};
}

/// An item's record, with the stretch of its topic that keeps it in memory.
struct StoredItem {
  std::shared_ptr<const async::Fetched> memory;
  const char* record = nullptr;

  [[nodiscard]] format::StoredRecord fields() const { return format::decode_record(record); }
};

/// Reads single items of one queue. It is quickest for items in ascending order.
class ItemReader {
 public:
  ItemReader(async::SharedReads& reads, KnownTopic topic)
      : reads_{reads}, topic_{std::move(topic)} {}

  [[nodiscard]] const KnownTopic& topic() const { return topic_; }
  /// One call at a time. `end` is past the item.
  Async<StoredItem> read(Offset item, Offset end);
  /// Frees what was read ahead, unless it has been used since the last call.
  void drop_unused_memory();

 private:
  std::optional<StoredItem> find_in_memory(Offset item);

  async::SharedReads& reads_;
  const KnownTopic topic_;
  std::shared_ptr<const async::Fetched> fetched_;
  /// The rest of the batch of the item that was read last, from that item on.
  Batch cursor_;
  bool fetched_was_used_ = false;
};

}  // namespace runnel::queue
