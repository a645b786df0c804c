#pragma once

#include <runnel/reader_options.h>
#include <runnel/records.h>

#include <deque>
#include <limits>
#include <utility>

#include "stream/event_loop.h"
#include "stream/messages.h"

namespace runnel::consumer {

/// One notification, on its way to the application.
struct Entry {
  enum class State : std::uint8_t { announced, loading, ready, gap, failed };

  wire::Notification notification;
  State state = State::announced;
  /// The records that are not handed out yet. Their memory is set once they are loaded.
  Batch batch;
  /// Why it is a gap, or why it failed.
  Gap::Cause cause{};
  Status failure;
  /// The relay no longer lets this reader have the file, until it is announced again.
  bool ungranted = false;
  Instant announced_at;
};

/// One partition that a reader reads.
struct Lane {
  std::uint32_t subscription = 0;
  std::shared_ptr<const KnownTopic> topic;
  std::shared_ptr<const PartitionName> name;
  std::deque<std::shared_ptr<Entry>> queue;

  /// The first offset that no notification has covered.
  Offset expected = 0;
  /// The first offset that the application has not been given.
  Offset delivered = 0;
  /// The position that should be stored, and the one that the broker has confirmed.
  Offset processed = 0;
  Offset stored = 0;

  /// Where the stream ends.
  Offset limit = std::numeric_limits<Offset>::max();

  /// Names the broker's cursor. 0 until one has been asked for.
  std::uint32_t epoch = 0;
  /// How many notifications that cursor may still send.
  std::uint32_t credit = 0;
  /// The broker was asked again whether this offset still exists.
  std::optional<Offset> rechecked;

  /// The application is walking through the first entry.
  bool leased = false;
  bool paused = false;
  /// The application is waiting for this very partition.
  bool wanted = false;

  std::uint64_t generation = 0;
  /// The application has had records that no stored position covers.
  bool unacked = false;
  /// A seek went behind `processed`, so the next ack may too.
  bool moved_back = false;
  bool revoked = false;
  /// The application has acked since the lane was revoked, so it does not need more records to.
  bool draining = false;
  bool releasing = false;
  /// Its subscription no longer has it.
  bool gone = false;

  /// As read-ahead last saw it: the memory that counts against the budget, and how many of the
  /// first entries need no read.
  std::uint64_t held_bytes = 0;
  std::size_t loaded = 0;
  /// The LaneQueues that it is in.
  bool to_review = false;
  bool to_load = false;
  bool to_offer = false;

  void restart_at(Offset offset) {
    queue.clear();
    expected = delivered = offset;
    epoch = 0;
  }
};

using Lanes = std::vector<std::shared_ptr<Lane>>;

/// Lanes that wait for their turn, each at most once. Work goes by these, so that its cost does not
/// grow with the lanes in which nothing happens.
template <bool Lane::* Listed>
class LaneQueue {
 public:
  [[nodiscard]] bool empty() const { return lanes_.empty(); }
  void push_back(const std::shared_ptr<Lane>& lane) {
    if (!std::exchange(*lane.*Listed, true)) lanes_.push_back(lane);
  }
  void push_front(const std::shared_ptr<Lane>& lane) {
    if (!std::exchange(*lane.*Listed, true)) lanes_.push_front(lane);
  }
  std::shared_ptr<Lane> pop_front() {
    std::shared_ptr<Lane> lane = std::move(lanes_.front());
    lanes_.pop_front();
    *lane.*Listed = false;
    return lane;
  }

 private:
  std::deque<std::shared_ptr<Lane>> lanes_;
};

/// Where a lane goes whenever anything about it changes.
struct ChangedLanes {
  void add(const std::shared_ptr<Lane>& lane) {
    for_feed.push_back(lane);
    for_application.push_back(lane);
  }

  LaneQueue<&Lane::to_review> for_feed;
  LaneQueue<&Lane::to_offer> for_application;
};

}  // namespace runnel::consumer
