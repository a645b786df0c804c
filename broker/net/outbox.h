#pragma once

#include <deque>
#include <map>

#include "broker/common/sync_point.h"
#include "broker/net/sessions.h"

namespace runnel::broker {

/// Holds each answer and push until the writes to the catalog that it reveals are durable. A
/// client's frames keep their order, except where one is marked as not needing that.
class Outbox {
 public:
  struct Frame {
    std::string bytes;
    /// It is sent once this is reached.
    SyncPoint needs{};
    /// One that may pass goes ahead of those that wait, if they all may be passed.
    bool may_pass = false;
    bool may_be_passed = false;
    bool is_push = false;
    /// The request that it answers, if that wrote to the catalog.
    std::uint64_t writing_request = 0;
    /// When the commit that it answers arrived.
    std::optional<Instant> commit_arrival;
  };

  explicit Outbox(Sessions& sessions) : sessions_{sessions} {}

  /// Drops it if the client has gone, or has too much unread.
  void add(ClientId client, Frame frame);
  /// Sends what `synced` allows. Returns the arrivals of the commits that it has answered.
  std::vector<Instant> send_ready(SyncPoint synced);
  /// Sends `failure` in place of each answer to a request that wrote, and drops all else.
  void fail(const wire::FailureT& failure);
  [[nodiscard]] bool is_empty() const { return queues_.empty(); }
  void forget(ClientId client) { queues_.erase(client); }
  void clear() { queues_.clear(); }

 private:
  struct Queue {
    std::deque<Frame> frames;
    std::size_t bytes = 0;
  };

  Sessions& sessions_;
  std::map<ClientId, Queue> queues_;
};

}  // namespace runnel::broker
