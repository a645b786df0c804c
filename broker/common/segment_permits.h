#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <unordered_map>

#include "broker/common/appends.h"

namespace runnel::broker {

/// The segments that each relayed client was given or told of. The broker's thread fills it in and
/// the relay's thread asks. Neither does I/O under its lock.
class SegmentPermits {
 public:
  /// Clients that have not entered are granted nothing, and cost nothing.
  void enter(ClientId client);
  void leave(ClientId client);
  void clear();
  bool is_relayed(ClientId client);

  void allow_create(ClientId client, const Uuid& topic, SegmentId segment);
  void revoke_create(ClientId client, SegmentId segment);
  void allow_read(ClientId client, const Uuid& topic, SegmentId segment);
  /// No file may be deleted meanwhile, or it could appear after the catalog has forgotten it.
  [[nodiscard]] bool creation_under_way() const { return creations_ > 0; }

  // These throw not_granted.

  /// Uses the grant up, and runs `create` with the segment's topic.
  void create(ClientId client, SegmentId segment, const std::function<void(const Uuid&)>& create);
  Uuid topic_to_read(ClientId client, SegmentId segment);

  Appends appends;

 private:
  using TopicsOfSegments = std::unordered_map<SegmentId, Uuid>;
  struct Rights {
    TopicsOfSegments to_create;
    TopicsOfSegments to_read;
  };

  std::mutex mutex_;
  std::unordered_map<ClientId, Rights> clients_;

  std::atomic<int> creations_ = 0;
};

}  // namespace runnel::broker
