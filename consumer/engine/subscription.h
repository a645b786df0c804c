#pragma once

#include <map>
#include <set>

#include "consumer/engine/partition_state.h"
#include "stream/io/mandate_tail.h"

namespace runnel::consumer {

/// A reader's state for one topic: which partitions it has, and the broker's cursors for them. It
/// turns the broker's messages into batches and says what to send, and does no I/O.
class Subscription {
 public:
  Subscription(std::uint32_t id, KnownTopic topic, From from, const ReaderOptions& options,
               PendingBatch::Stage first_state, ChangedPartitions& changed);

  [[nodiscard]] const KnownTopic& topic() const { return *topic_; }
  [[nodiscard]] const std::map<std::uint32_t, std::shared_ptr<PartitionState>>& states() const {
    return states_;
  }

  /// The request that registers it, at first and after a reconnect.
  [[nodiscard]] wire::RegisterConsumerT registration() const;
  [[nodiscard]] bool started() const { return started_; }
  void start(const wire::LocatedT& located);
  /// Partitions that have been added are read from their first record.
  void grow_to(std::size_t partitions);
  /// The broker has forgotten the cursors.
  void reconnected();

  /// Returns the partitions that were taken away without a hand-over.
  PartitionStates assign(const wire::AssignmentT& assignment);
  /// Returns an error if they do not continue what came before.
  Result<> receive(const wire::NotificationsT& notifications, Instant now);
  /// Queues the batches of the tail that continue what came before. Returns whether there were any.
  bool take_from(TailReader& tail);
  void writers_closed(const wire::WritersClosedT& message);
  /// The stream no longer ends where writers_closed() said.
  void forget_end();
  void drop(PartitionState& state);

  /// Adds the partition's new cursor to `fetch`, or more credit to `ack`. The caller must send
  /// them.
  void ask_for_more(PartitionState& state, wire::FetchT& fetch, wire::AckT& ack);

  [[nodiscard]] bool ended() const;
  [[nodiscard]] bool has_caught_up() const;
  /// Whether the group's other members have reached the end. Known only while this one has no
  /// partition.
  [[nodiscard]] bool group_ended() const;
  [[nodiscard]] bool writer_lost() const { return writer_lost_; }

  /// The application asked for it by name, not only through a pattern.
  bool named = false;
  /// Set when the broker has ended it.
  std::optional<Error> failure;
  /// The paused partitions are listed here, since a group member's partitions come and go.
  std::set<std::uint32_t> paused;
  /// Those that are added later are paused too.
  bool is_all_paused = false;

 private:
  [[nodiscard]] bool is_chosen(std::uint32_t partition) const;
  void all_changed();
  void allow_for_compaction(PartitionState& state, const wire::Notification& notification);
  PartitionState& add_partition(std::uint32_t partition, Offset offset);

  std::uint32_t id_;
  std::shared_ptr<const KnownTopic> topic_;
  From from_;
  const ReaderOptions& options_;
  /// The stage of a new batch. For a reader that does not read the files, that is `ready`.
  PendingBatch::Stage first_state_;
  ChangedPartitions& changed_;
  bool started_ = false;
  /// Where the stream ends in each partition. It is empty while that is not known.
  std::vector<Offset> limits_;
  /// The ends as they stood at the start.
  std::vector<Offset> goals_;
  std::map<std::uint32_t, std::shared_ptr<PartitionState>> states_;
  std::vector<Offset> group_positions_;
  std::uint32_t last_epoch_ = 0;
  /// Whether a group member may yet be given partitions that it has been promised.
  bool awaiting_ = true;
  bool writer_lost_ = false;
};

}  // namespace runnel::consumer
