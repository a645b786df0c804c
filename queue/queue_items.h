#pragma once

#include "async/clients.h"

namespace runnel::queue {

/// An item's record, with the stretch of its topic that keeps it in memory.
struct StoredItem {
  std::shared_ptr<const async::Fetched> memory;
  const char* record = nullptr;

  [[nodiscard]] format::StoredRecord fields() const { return format::decode_record(record); }
};

/// The topic that holds a work queue's items, and the group whose position is its floor. It holds
/// that group as a named subscriber, so no other connection can serve the queue meanwhile.
class QueueItems final : public Connection::Observer {
 public:
  /// Makes the topic if it is missing.
  static Async<std::shared_ptr<QueueItems>> open(async::Clients& clients, const std::string& topic);
  QueueItems(async::Clients& clients, KnownTopic topic)
      : clients_{clients}, topic_{std::move(topic)} {}
  QueueItems(const QueueItems&) = delete;
  QueueItems& operator=(const QueueItems&) = delete;
  ~QueueItems() override;

  /// As it was at the start.
  [[nodiscard]] const KnownTopic& topic() const { return topic_; }
  /// Asks the broker. Throws topic_deleted unless it still has every item from `floor` on.
  Async<Offset> end(Offset floor);

  /// One call at a time. `end` is past the item. It is quickest for items in ascending order.
  Async<StoredItem> read(Offset item, Offset end);
  /// Frees what was read ahead, unless it has been used since the last call.
  void drop_unused_memory();

  [[nodiscard]] Offset stored_floor() const { return stored_floor_; }
  /// Works on a full disk too.
  Async<> store_floor(Offset floor);
  /// Lets go of the group.
  void release();

  void on_connected() override;

 private:
  Async<> claim();
  std::optional<StoredItem> find_in_memory(Offset item);

  async::Clients& clients_;
  const KnownTopic topic_;
  bool claimed_ = false;
  /// Set when another connection has taken the group.
  std::shared_ptr<MaybeError> lost_claim_ = std::make_shared<MaybeError>();
  Offset stored_floor_ = 0;

  std::shared_ptr<const async::Fetched> fetched_;
  /// The rest of the batch of the item that was read last, from that item on.
  Batch cursor_;
  bool fetched_was_used_ = false;
};

}  // namespace runnel::queue
