#pragma once

#include "async/clients.h"
#include "queue/item_reader.h"

namespace runnel::queue {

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

  [[nodiscard]] Offset stored_floor() const { return stored_floor_; }
  /// Works on a full disk too.
  Async<> store_floor(Offset floor);
  /// Lets go of the group.
  void release();

  void on_connected() override;

 private:
  Async<> claim();

  async::Clients& clients_;
  const KnownTopic topic_;
  bool claimed_ = false;
  /// Set when another connection has taken the group.
  std::shared_ptr<MaybeError> lost_claim_ = std::make_shared<MaybeError>();
  Offset stored_floor_ = 0;
};

}  // namespace runnel::queue
