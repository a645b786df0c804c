#pragma once

#include "queue/item_tags.h"
#include "queue/journal_codec.h"
#include "tests/sim/atomic_actors.h"

namespace runnel::sim {

/// A work queue's topics, and what its takers have been told.
struct QueueHistory {
  History* items;
  const History* journal;
  const History* dead_letters;
  QueueRules rules{1 + static_cast<std::uint32_t>(below(3)), 1ms * (one_in(2) ? 0 : below(200))};

  /// Items that a taker has acked, with whether it has heard that the ack is stored.
  std::map<Offset, bool> acked{};
  /// When each lease that a taker holds runs out.
  std::map<Offset, Instant> leases{};
  /// What an adder or a taker has been promised.
  std::map<Offset, Instant> not_before{};
  /// The writer whose last record is an item that nobody knows to be added. It is tried again.
  std::optional<std::size_t> unconfirmed{};

  [[nodiscard]] bool is_whole() const {
    return !items->doomed && !journal->doomed && !dead_letters->doomed;
  }
};

/// Serves a queue as WorkQueue does, from its journal, and plays its takers too.
class QueueActor final : public ReaderActor {
 public:
  QueueActor(World& home, QueueHistory& history);

  void surprise() override {}
  void write(std::uint64_t more) override {
    adds_left_ += world.has_exclusive_writers ? 0 : more / 8;
  }
  /// Whether every item before `end` is done.
  [[nodiscard]] bool has_finished(Offset end) const {
    return replayed_ && state_.floor() >= end && !state_.has_changes() && !session_.committing() &&
           adds_left_ == 0 && !adding_;
  }

 private:
  bool act() override;
  [[nodiscard]] bool expects(const Error& error) const override;
  void note(const Error& error) override;
  void use(const RecordView& record) override;
  void recall_delays();
  void look_at_items();
  void begin_adding();
  void add(std::size_t writer, const std::string& id, std::map<std::string, Offset> known);
  void take(std::vector<Task>& answers);
  void settle(std::vector<Task>& answers);
  void commit(const std::vector<Task>& answers);

  QueueHistory& history_;
  queue::QueueState state_;
  queue::JournalCodec codec_;
  AtomicSession session_;
  AtomicSession intake_;
  std::uint64_t adds_left_ = 0;
  bool adding_ = false;
  std::optional<bool> has_delays_;
  std::vector<queue::Lease> held_;
  Offset end_ = 0;
  bool replayed_ = false;
  bool looking_ = false;
};

/// No item is both acked and dead, or dead twice. Once the queue is `finished`, each is one of
/// them.
void audit_queue(World& world, const QueueHistory& queue, bool finished);

}  // namespace runnel::sim
