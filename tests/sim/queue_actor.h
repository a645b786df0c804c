#pragma once

#include "queue/journal_codec.h"
#include "tests/sim/atomic_actors.h"

namespace runnel::sim {

/// A work queue's topics, and what its takers have been told.
struct QueueHistory {
  const History* items;
  const History* journal;
  const History* dead_letters;
  std::uint32_t max_tries = 1 + static_cast<std::uint32_t>(below(3));

  /// Items that a taker has acked, with whether it has heard that the ack is stored.
  std::map<Offset, bool> acked{};
  /// When each lease that a taker holds runs out.
  std::map<Offset, Instant> leases{};

  [[nodiscard]] bool is_whole() const {
    return !items->doomed && !journal->doomed && !dead_letters->doomed;
  }
};

/// Serves a queue as WorkQueue does, from its journal, and plays its takers too.
class QueueActor final : public ReaderActor {
 public:
  QueueActor(World& home, QueueHistory& history);

  void surprise() override {}
  /// Whether every item before `end` is done.
  [[nodiscard]] bool has_finished(Offset end) const {
    return replayed_ && state_.floor() >= end && !state_.has_changes() && !session_.committing();
  }

 private:
  bool act() override;
  [[nodiscard]] bool expects(const Error& error) const override;
  void note(const Error& error) override;
  void use(const RecordView& record) override;
  void look_at_items();
  void take(std::vector<Task>& answers);
  void settle(std::vector<Task>& answers);
  void commit(const std::vector<Task>& answers);

  QueueHistory& history_;
  queue::QueueState state_;
  queue::JournalCodec codec_;
  AtomicSession session_;
  std::vector<queue::Lease> held_;
  Offset end_ = 0;
  bool replayed_ = false;
  bool looking_ = false;
};

/// No item is both acked and dead, or dead twice. Once the queue is `finished`, each is one of
/// them.
void audit_queue(World& world, const QueueHistory& queue, bool finished);

}  // namespace runnel::sim
