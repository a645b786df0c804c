#pragma once

#include <condition_variable>

#include "gateway/queue_journal.h"

namespace runnel::gateway {

/// A queue on top of a topic. Any thread may call it, and their changes share commits, which are
/// durable when a call returns. After an Error it must be closed, and opened anew.
class WorkQueue {
 public:
  WorkQueue(Clients& clients, const QueueTopics& topics);

  /// Returns the items' ids.
  std::vector<Offset> add(const std::vector<std::string>& values);
  /// Waits for an item until `deadline`, or until `give_up` says so.
  std::vector<TakenItem> take(std::size_t count, Duration lease, Instant deadline,
                              const std::function<bool()>& give_up);
  // These change nothing, and throw Refusal, unless all the leases are current.
  void settle(const std::vector<Lease>& leases, QueueState::Verdict verdict);
  void extend(const std::vector<Lease>& leases, Duration lease);

  /// Gives `send` the oldest item and the count of those left. The item is done if that returns
  /// true. Returns false if there is none. A failure after `send` closes the queue and is logged.
  bool hand_over(const std::function<bool(const std::string&, std::uint64_t)>& send);

  void set_max_tries(std::uint32_t tries);
  QueueCounts counts();
  /// Catches up with the topic, ends leases that have run out, and frees what is done.
  void tidy();
  /// Makes other calls throw `closed`.
  void close();

 private:
  using Lock = std::unique_lock<std::mutex>;

  Lock enter();
  void check_open() const;
  void check_current(const std::vector<Lease>& leases);
  void look_at_topic();
  void load(std::size_t wanted);
  void persist(Lock& lock);
  void store_floor(Offset floor);

  Clients& clients_;
  const TopicInfo topic_;
  const Uuid partition_id_ = topic_.partition_id(0);
  /// Taken after mutex_, if both are.
  std::mutex reader_mutex_;
  StreamReader reader_;
  Offset stored_floor_ = 0;
  StreamWriter writer_;
  QueueJournal journal_;

  std::mutex mutex_;
  std::condition_variable ready_;
  std::condition_variable stored_;
  QueueState state_;
  Offset end_ = 0;
  bool settings_changed_ = false;
  std::uint64_t commits_begun_ = 0;
  std::uint64_t commits_ended_ = 0;
  std::optional<std::pair<std::uint64_t, Error>> failed_commit_;
  std::size_t handing_over_ = 0;
  bool closing_ = false;
  bool closed_ = false;
};

}  // namespace runnel::gateway
