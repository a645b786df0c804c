#pragma once

#include <mutex>

#include "gateway/clients.h"

namespace runnel::gateway {

/// A copy of one record, so that it does not keep its whole batch in memory.
class StoredItem {
 public:
  explicit StoredItem(const char* record) : bytes_{record, format::next_record(record)} {}

  [[nodiscard]] format::StoredRecord fields() const { return format::decode_record(bytes_.data()); }
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }

 private:
  std::string bytes_;
};

/// The topic that holds a work queue's items, and the group whose position is its floor. Any
/// thread may call it.
class QueueItems {
 public:
  /// Makes the topic if it is missing.
  QueueItems(Clients& clients, const std::string& topic);

  /// As it was at the start.
  [[nodiscard]] const TopicInfo& topic() const { return topic_; }
  /// Asks the broker. Throws topic_deleted unless it still has every item from `floor` on.
  Offset end(Offset floor);

  /// Returns the items' ids. A failure leaves the next call unharmed.
  std::vector<Offset> add(std::span<const Record> items);
  /// It is quickest for items in ascending order.
  StoredItem read(Offset item);

  [[nodiscard]] Offset stored_floor();
  /// Works on a full disk too.
  void store_floor(Offset floor);
  /// Lets go of the group.
  void close();

 private:
  std::shared_ptr<StreamWriter> writer();
  void seek(Offset item);

  Clients& clients_;
  const TopicInfo topic_;
  const Uuid partition_id_ = topic_.partition_id(0);

  std::mutex writer_mutex_;
  std::shared_ptr<StreamWriter> writer_;

  std::mutex reader_mutex_;
  StreamReader reader_;
  /// What the reader gives next.
  Offset next_ = 0;
  Offset stored_floor_ = 0;
};

}  // namespace runnel::gateway
