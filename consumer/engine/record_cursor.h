#pragma once

#include <runnel/group.h>

#include "consumer/engine/fetcher.h"

namespace runnel::consumer {

/// The one partition to read from, or any if the topic is absent.
struct PartitionFilter {
  std::optional<std::string_view> topic;
  std::uint32_t partition = 0;
};

/// A reader's side on the application's thread: it hands out what the fetcher has ready, with the
/// partitions taking turns, and keeps track of what was handed out. It never waits for the broker.
class RecordCursor : public std::enable_shared_from_this<RecordCursor> {
 public:
  /// The first batch of a partition, lent out to be walked through without the lock.
  struct Loan {
    std::shared_ptr<PartitionState> state;
    std::shared_ptr<PendingBatch> pending;
    /// The application pops records from this.
    Batch batch;
    /// The application is done with the records before this offset.
    Offset finished_with = 0;
  };

  explicit RecordCursor(std::shared_ptr<Fetcher> fetcher) : fetcher_{std::move(fetcher)} {}

  /// Waits for the next batch, and returns whether there is one. The call shows that the
  /// application is done with all that it had before. Gaps and failures are reported from here.
  bool borrow_next(Instant deadline, const PartitionFilter& filter = {});
  /// Moves to a further batch if one is ready now, as part of the same call by the application.
  bool borrow_another(const PartitionFilter& filter);
  Loan& loan() { return loan_; }
  /// Notes how far the application has got in the loan, and ends it.
  void end_loan();

  [[nodiscard]] bool ended();
  [[nodiscard]] bool has_caught_up();
  [[nodiscard]] bool writer_was_lost() const;

  /// Asks for a position to be stored after all that was handed out. Throws if a partition was
  /// taken away before its records were acked.
  void mark_processed();
  void mark_processed(std::string_view topic, std::uint32_t partition, Offset position);

  // With no partition, these cover all of the topic's.
  wire::LocateT plan_seek(std::string_view topic, std::optional<std::uint32_t> partition,
                          From from);
  void seek(std::string_view topic, const wire::LocateT& plan, const wire::LocatedT& located);
  void set_paused(std::string_view topic, std::optional<std::uint32_t> partition, bool paused);

  std::vector<PartitionName> assignment();
  void rewind();
  GroupProgress progress();

  Fetcher& fetcher() { return *fetcher_; }

 private:
  PartitionStates states_of(std::string_view topic, std::optional<std::uint32_t> partition);
  void note_progress();
  void return_loan();
  void finish_previous_read();
  std::shared_ptr<PartitionState> next_partition(const PartitionFilter& filter);
  [[nodiscard]] bool has_ready_batch(const PartitionState& state) const;
  static bool has_record_first(const PartitionState& state);
  void begin_loan(const std::shared_ptr<PartitionState>& state);
  std::optional<Gap> pass_obstacle(PartitionState& state);
  [[nodiscard]] bool has_unannounced_assignment() const {
    return fetcher_->options().on_assignment && announced_assignment_ != fetcher_->assignments();
  }
  /// Lets go of the lock while the application's hook runs.
  void announce_assignment(std::unique_lock<std::mutex>& lock);
  void check_failures();
  [[nodiscard]] bool all_ended();
  void require_group() const;

  std::shared_ptr<Fetcher> fetcher_;
  Loan loan_;
  /// The subscription that was last found not to have ended.
  std::uint32_t unended_ = 0;
  /// The partitions that moved since the application last came back.
  PartitionStates touched_;
  /// What the application was last told that it has.
  PartitionStates announced_;
  std::uint64_t announced_assignment_ = 0;
};

}  // namespace runnel::consumer
