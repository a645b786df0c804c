#pragma once

#include <runnel/reader_options.h>
#include <runnel/records.h>

#include <deque>
#include <limits>
#include <utility>

#include "consumer/engine/notified_batch.h"

namespace runnel::consumer {

/// One notification, on its way to the application. Its `batch` has the records that are not handed
/// out yet.
struct PendingBatch : NotifiedBatch {
  enum class Stage : std::uint8_t { announced, loading, ready, gap, failed };
  Stage stage = Stage::announced;
};

/// The batches of a partition that are on their way from the broker to the application.
struct FetchWindow {
  std::deque<std::shared_ptr<PendingBatch>> queue;
  /// The first offset that no notification has covered.
  Offset expected = 0;
  /// Batches up to here came from a writer's tail, ahead of their notifications.
  Offset from_tail = 0;
  /// Tells the notifications of the current cursor from older ones. It is 0 until a cursor is set.
  std::uint32_t epoch = 0;
  /// How many notifications that cursor may still send.
  std::uint32_t credit = 0;
  /// The place of a batch that could not be read, about which the broker was asked again.
  std::optional<BatchPlace> rechecked;
  /// Records before this offset are not taken from a writer's tail, because the tail may still have
  /// some that have been deleted.
  Offset known_end = 0;
  /// Read-ahead's last count of the memory that its budget covers, and of the leading batches that
  /// need no further read.
  std::uint64_t held_bytes = 0;
  std::size_t loaded = 0;
  bool paused = false;
  /// The application is waiting for this very partition.
  bool wanted = false;
};

/// How far the application has got in a partition.
struct ReadProgress {
  /// The first offset that the application has not been given.
  Offset delivered = 0;
  /// The position that should be stored, and the one that the broker has confirmed.
  Offset processed = 0;
  Offset stored = 0;
  /// Where the stream ends.
  Offset limit = std::numeric_limits<Offset>::max();
  /// The application has caught up once it has been given all before this offset.
  Offset goal = 0;
  /// The application is walking through the window's first batch.
  bool on_loan = false;
  /// The application has had records that no stored position covers.
  bool unacked = false;
  /// A seek has gone back past `processed`, so the next ack may move the position back too.
  bool moved_back = false;
};

/// The steps by which a partition leaves a reader.
enum class Ownership : std::uint8_t {
  held,
  /// The broker wants it for another member.
  revoked,
  /// The application has acked since it was revoked, so it is given no more of its records.
  draining,
  /// Its last position is on its way to the broker.
  releasing,
  gone,
};

/// One partition that a reader reads. Both of the reader's threads use it, under the fetcher's
/// lock.
struct PartitionState {
  std::uint32_t subscription = 0;
  std::shared_ptr<const KnownTopic> topic;
  std::shared_ptr<const PartitionName> name;
  FetchWindow window;
  ReadProgress progress;
  Ownership ownership = Ownership::held;
  /// The generation in which the broker gave the partition to this member.
  std::uint64_t generation = 0;
  /// For each Turn, whether the partition is in that queue.
  std::array<bool, 3> queued{};

  [[nodiscard]] bool is(Ownership state) const { return ownership == state; }
  void restart_at(Offset offset) {
    window.known_end = std::max(window.known_end, window.expected);
    window.queue.clear();
    window.expected = progress.delivered = offset;
    window.epoch = 0;
  }
};

using PartitionStates = std::vector<std::shared_ptr<PartitionState>>;

enum class Turn : std::uint8_t { review, load, offer };

/// Partitions that wait for their turn, each at most once. The reader works only through such
/// queues, so partitions in which nothing happens cost it nothing.
template <Turn Kind>
class PartitionQueue {
 public:
  [[nodiscard]] bool empty() const { return states_.empty(); }
  void push_back(const std::shared_ptr<PartitionState>& state) {
    if (!std::exchange(state->queued[raw(Kind)], true)) states_.push_back(state);
  }
  void push_front(const std::shared_ptr<PartitionState>& state) {
    if (!std::exchange(state->queued[raw(Kind)], true)) states_.push_front(state);
  }
  std::shared_ptr<PartitionState> pop_front() {
    std::shared_ptr<PartitionState> state = std::move(states_.front());
    states_.pop_front();
    state->queued[raw(Kind)] = false;
    return state;
  }

 private:
  std::deque<std::shared_ptr<PartitionState>> states_;
};

/// Where a partition goes whenever anything about it changes.
struct ChangedPartitions {
  void add(const std::shared_ptr<PartitionState>& state) {
    for_fetcher.push_back(state);
    for_application.push_back(state);
  }

  PartitionQueue<Turn::review> for_fetcher;
  PartitionQueue<Turn::offer> for_application;
};

}  // namespace runnel::consumer
