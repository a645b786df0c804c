#pragma once

#include "consumer/engine/positions.h"
#include "consumer/engine/wakeup.h"
#include "stream/protocol/connection.h"

namespace runnel::consumer {

/// Stores a group member's positions, and gives back the partitions that the broker wants. It runs
/// on the I/O thread, under the fetcher's lock.
class PositionCommitter {
 public:
  using Done = std::function<void(Result<>)>;
  struct Reader {
    const ReaderOptions& options;
    ChangedPartitions& changed;
    Wakeup& wakeup;
    std::function<const PartitionStates&()> states;
    /// Runs a change under the lock, if the reader still lives.
    std::function<void(const Task&)> under_lock;
    std::function<void(PartitionState&)> on_released;
    /// For a failure that nobody is waiting for.
    std::function<void(const Error&)> on_failure;
  };

  PositionCommitter(Connection& connection, Reader reader)
      : connection_{connection}, reader_{std::move(reader)} {}

  /// Stores all processed positions. `done` runs under the lock.
  void store_all(const Done& done);
  /// Gives back the partitions that are ready to go, and sees that automatic positions get stored.
  void review(const PartitionStates& changed);
  /// Whether progress gets stored with no further review().
  [[nodiscard]] bool will_look_again() const {
    return timer_running_ || reader_.options.group.empty() ||
           reader_.options.ack_mode != AckMode::automatic;
  }
  [[nodiscard]] bool is_idle() const { return under_way_ == 0; }

  /// Whether the broker also pushes this failure, so that it need not be reported from here.
  static bool comes_by_push(const Error& error) {
    return error.code() == ErrorCode::evicted || error.code() == ErrorCode::topic_deleted;
  }

 private:
  void on_timer();
  void send(std::vector<PartitionMove> moves, const Done& done);
  void finish(const PartitionMove& move, const Result<wire::DoneT>& answer) const;
  [[nodiscard]] Done in_background() const;

  Connection& connection_;
  Reader reader_;
  bool timer_running_ = false;
  std::size_t under_way_ = 0;
};

}  // namespace runnel::consumer
