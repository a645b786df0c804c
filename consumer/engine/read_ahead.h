#pragma once

#include "consumer/engine/notified_batch.h"
#include "consumer/engine/partition_state.h"
#include "stream/base/buffer.h"
#include "stream/protocol/connection.h"

namespace runnel::consumer {

/// Reads and checks announced batches before the application asks, within a budget of memory.
class ReadAhead {
 public:
  /// Runs a change to batches under the lock that guards them, if their owner still lives.
  using Apply = std::function<void(const Task& change)>;

  ReadAhead(EventLoop& loop, Connection& connection, const ReaderOptions& options,
            ChangedPartitions& changed, Apply apply);

  /// Starts the reads that fit, with the partitions taking turns. Call it on the loop, under the
  /// lock.
  void fill(const PartitionStates& changed);

 private:
  struct Pick {
    std::shared_ptr<PartitionState> state;
    std::shared_ptr<PendingBatch> pending;
  };
  struct Read;

  void recount(PartitionState& state);
  /// Returns whether the partition may have more to load.
  bool pick_next(const std::shared_ptr<PartitionState>& state, std::vector<Pick>& picks);
  std::vector<Pick> choose(const PartitionStates& changed);
  void start_waiting();
  void start(const std::shared_ptr<Read>& read);
  void finish(const std::shared_ptr<Read>& read, std::vector<PendingBatch> drafts);
  [[nodiscard]] bool may_be_from_a_bad_ring(const Read& read,
                                            const std::vector<PendingBatch>& drafts) const;
  [[nodiscard]] bool may_yet_appear(const Read& read, const std::vector<PendingBatch>& drafts,
                                    bool missing) const;
  static std::vector<PendingBatch> check(const Read& read, Result<std::size_t> filled);

  EventLoop& loop_;
  Connection& connection_;
  std::uint64_t budget_bytes_;
  EventWindow window_;
  ChangedPartitions& changed_;
  Apply apply_;
  std::shared_ptr<BufferPool> pool_;
  std::uint64_t held_bytes_ = 0;
  PartitionQueue<Turn::load> turns_;
  std::deque<std::shared_ptr<Read>> waiting_;
  std::size_t reads_under_way_ = 0;
  /// Making a path costs as much as a small read.
  SegmentId last_segment_{};
  std::shared_ptr<const std::filesystem::path> last_path_;
};

}  // namespace runnel::consumer
