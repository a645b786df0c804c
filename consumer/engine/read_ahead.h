#pragma once

#include "consumer/engine/loader.h"
#include "consumer/engine/partition_state.h"

namespace runnel::consumer {

/// Has announced batches loaded before the application asks for them, within a budget of memory.
class ReadAhead {
 public:
  /// Runs a change to batches under the lock that guards them, if their owner still lives.
  using Apply = std::function<void(const Task& change)>;

  ReadAhead(Connection& connection, const ReaderOptions& options, ChangedPartitions& changed,
            Apply apply);

  /// Starts the reads that fit, with the partitions taking turns. Call it on the loop, under the
  /// lock.
  void fill(const PartitionStates& changed);

 private:
  struct Pick {
    std::shared_ptr<PartitionState> state;
    std::shared_ptr<PendingBatch> pending;
  };

  void recount(PartitionState& state);
  /// Returns whether the partition may have more to load.
  bool pick_next(const std::shared_ptr<PartitionState>& state, std::vector<Pick>& picks);
  std::vector<Pick> choose(const PartitionStates& changed);
  void note_loaded(const Pick& pick, NotifiedBatch loaded);

  std::uint64_t budget_bytes_;
  ChangedPartitions& changed_;
  Apply apply_;
  std::shared_ptr<Loader> loader_;
  std::uint64_t held_bytes_ = 0;
  PartitionQueue<Turn::load> turns_;
};

}  // namespace runnel::consumer
