#pragma once

#include <runnel/queues.h>

#include <condition_variable>
#include <mutex>

#include "stream/io/event_loop.h"

namespace runnel::queue {

/// Passes what a take has got from the I/O thread to its caller. It is either collected or
/// abandoned, whichever comes first. Any thread may call it.
class TakeOutcome {
 public:
  using Items = std::vector<QueueItem>;
  using Decided = std::function<void(bool is_collected)>;

  /// `decided` runs once, under the lock, so whoever has called abandon() knows that it has run.
  TakeOutcome(Task when_ready, Decided decided)
      : when_ready_{std::move(when_ready)}, decided_{std::move(decided)} {}

  void offer(Result<Items> result) { set(std::move(result), false); }
  /// The caller gets `instead`, in place of anything that was or will be offered.
  void abandon(Result<Items> instead) { set(std::move(instead), true); }

  [[nodiscard]] bool wait_until(Instant deadline) {
    std::unique_lock lock{mutex_};
    return ready_.wait_until(lock, deadline, [this] { return result_.has_value(); });
  }

  Items collect() {
    std::unique_lock lock{mutex_};
    ready_.wait(lock, [this] { return result_.has_value(); });
    if (decided_) std::exchange(decided_, nullptr)(true);
    return std::exchange(result_->value(), {});
  }

 private:
  void set(Result<Items> result, bool abandons) {
    std::unique_lock lock{mutex_};
    if (!decided_) return;
    if (abandons) std::exchange(decided_, nullptr)(false);
    result_ = std::move(result);
    const Task when_ready = std::exchange(when_ready_, nullptr);
    ready_.notify_all();
    lock.unlock();
    if (when_ready) when_ready();
  }

  std::mutex mutex_;
  std::condition_variable ready_;
  std::optional<Result<Items>> result_;
  Task when_ready_;
  Decided decided_;
};

}  // namespace runnel::queue
