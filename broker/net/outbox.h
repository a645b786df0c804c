#pragma once

#include <map>

#include "broker/common/answer.h"
#include "broker/net/sessions.h"

namespace runnel::broker {

/// Holds each answer and push until its sync point is reached.
class Outbox {
 public:
  struct Frame {
    std::string bytes;
    SyncPoint after{};
    Order order = Order::strict;
    bool is_push = false;
    /// The request that it answers, if that wrote to the catalog.
    std::uint64_t writing_request = 0;
    /// When the commit that it answers arrived.
    std::optional<Instant> commit_arrival;
  };

  explicit Outbox(Sessions& sessions) : sessions_{sessions} {}

  /// Drops the frame if the client has gone, or has too much unread.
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
    std::vector<Frame> frames;
    std::size_t bytes = 0;
    /// The latest point that any of the frames waits for, and that any strict one does.
    SyncPoint last{};
    SyncPoint last_strict{};
  };

  Sessions& sessions_;
  std::map<ClientId, Queue> queues_;
};

}  // namespace runnel::broker
