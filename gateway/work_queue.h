#pragma once

#include <condition_variable>

#include "gateway/queue_journal.h"

namespace runnel::gateway {

struct TakenItem {
  Delivery delivery;
  StoredItem content;
};

/// A queue on top of a topic. Any thread may call it, and their changes share commits, which are
/// durable when a call returns. On a full disk only the floor is, and the rest waits in memory, so
/// that the queue can be emptied. After any Error but disk_full it must be closed, and opened anew.
class WorkQueue {
 public:
  WorkQueue(Clients& clients, const QueueTopics& topics);

  /// Returns the items' ids.
  std::vector<Offset> add(std::span<const Record> items);
  /// Waits for an item until `deadline`, or until `give_up` says so.
  std::vector<TakenItem> take(std::size_t count, Duration lease, Instant deadline,
                              const std::function<bool()>& give_up);
  // These change nothing, and throw Refusal, unless all the leases are current.
  void settle(const std::vector<Lease>& leases, QueueState::Verdict verdict);
  void extend(const std::vector<Lease>& leases, Duration lease);

  /// Gives `send` the oldest item and the count of those left. The item is done if that returns
  /// true. Returns false if there is none. A failure after `send` closes the queue and is logged.
  bool hand_over(const std::function<bool(std::string_view, std::uint64_t)>& send);

  void set_max_tries(std::uint32_t tries);
  QueueCounts counts();
  /// Whether it has no lease to watch, and nothing that closing would lose.
  bool is_at_rest();
  /// Catches up with the topic, ends leases that have run out, and frees what is done.
  void tidy();
  /// Makes other calls throw `closed`.
  void close();

 private:
  using Lock = std::unique_lock<std::mutex>;

  Lock enter();
  void check_open() const;
  void refuse_if_at_limit() const;
  void check_current(const std::vector<Lease>& leases);
  void look_at_topic();
  std::vector<TakenItem> take_ready(std::size_t count, std::optional<Instant> expires);
  void persist(Lock& lock);
  void store_changes(Lock& lock);
  bool commit_record(Lock& lock);

  QueueItems items_;
  /// Only the caller whose commit is under way uses it.
  QueueJournal journal_;

  std::mutex mutex_;
  std::condition_variable ready_;
  std::condition_variable stored_;
  QueueState state_;
  JournalCodec codec_;
  Offset end_ = 0;
  /// The disk had no room for the journal's last record.
  bool journal_behind_ = false;
  std::uint64_t commits_begun_ = 0;
  std::uint64_t commits_ended_ = 0;
  std::optional<std::pair<std::uint64_t, Error>> failed_commit_;
  std::size_t handing_over_ = 0;
  bool closing_ = false;
  bool closed_ = false;
};

}  // namespace runnel::gateway
