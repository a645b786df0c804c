#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "producer/engine/flush.h"
#include "producer/engine/router.h"
#include "stream/base/owner_gate.h"
#include "stream/io/event_loop.h"

namespace runnel::producer {

enum class WhenFull : std::uint8_t { wait, refuse };

/// Where application threads meet a writer's I/O thread: it gathers records into flushes, bounds
/// their memory, and holds the commits that are awaited and the failure that is to be reported.
class WriteBuffer {
 public:
  struct Wakers {
    /// take() may have something new.
    Task now;
    /// The same, from a thread that can do the work itself. It may be empty.
    std::function<void(Lending)> here;
    /// Call interval_passed() after this long.
    std::function<void(Duration)> after;
  };

  WriteBuffer(EventLoop& loop, const TopicInfo& topic, const WriterOptions& options, Wakers wakers,
              std::shared_ptr<BufferPool> pool);

  // For application threads.

  /// Throws what writing this record would, whatever the writer's state.
  void check(const Record& record) const {
    std::ignore = router_.route(record, record.value.size());
  }
  [[nodiscard]] std::uint32_t partitions() const { return router_.partitions(); }
  bool write(const Record& record, WhenFull when_full);
  /// Removes from the front of `records` those that it takes, also when it throws.
  void write_many(std::span<const Record>& records, WhenFull when_full);
  /// With `hurry`, it also starts a commit. The future is not valid if the record is refused.
  std::future<RecordPosition> write_tracked(const Record& record, bool hurry,
                                            WhenFull when_full = WhenFull::wait);
  std::optional<std::span<char>> claim(const Record& metadata, std::size_t bytes,
                                       WhenFull when_full);
  void end_claim(bool publish);
  /// With `lending`, this thread writes a small flush itself if no other is under way.
  std::shared_future<void> commit(std::optional<Lending> lending = {});
  /// The application has had the failure from a commit's future, so the next call can try again.
  void acknowledge_failure();
  /// The application's last call failed, and it has not tried again.
  [[nodiscard]] bool has_reported_failure() const;
  /// Whether it has failed for good.
  [[nodiscard]] bool is_dead() const;
  /// Refuses new records. Returns false if finish_closing() has been called.
  bool begin_closing();
  void finish_closing();
  [[nodiscard]] bool is_closed() const;
  [[nodiscard]] bool has_uncommitted() const;
  [[nodiscard]] std::uint64_t committed_records() const;

  // For the I/O thread.

  /// The flushes that are complete. One that is merely due is cut only if the disk is idle, so
  /// that the commits which arrive during one sync share the next. Later ones are filled in
  /// `rooms`.
  std::vector<std::shared_ptr<Flush>> take(bool disk_idle, const RoomSource& rooms = {});
  /// The topic has been altered.
  void follow(const TopicInfo& topic);
  void interval_passed();
  /// The broker has answered the oldest flush, so its memory no longer counts.
  void answered(const Flush& flush);
  /// The oldest flush that was not committed is now. Under a lease that comes before its answer.
  void committed(const Flush& flush, const std::vector<Offset>& first_offsets);
  /// Fails the awaited commits and the next call. A fatal error fails every later call.
  void fail(const Error& error, bool fatal);
  /// From a failure until the application has heard of it and called again.
  [[nodiscard]] bool stalled() const;
  BufferPool& pool() { return *pool_; }

 private:
  struct Awaited {
    std::uint64_t records = 0;
    std::promise<void> promise;
    std::shared_future<void> future = promise.get_future();
  };
  struct Claimed {
    std::thread::id thread;
    std::uint32_t partition = 0;
    std::size_t bytes = 0;
    bool has_event_time = false;
    /// Keeps its memory, once the records ahead of it have gone on without it.
    std::shared_ptr<Flush> left_in;
  };

  /// What the owning thread may add to the flush without the lock. The totals lag meanwhile.
  struct Allowance {
    std::size_t bytes_left = 0;
    std::uint64_t counted_records = 0;
    std::size_t counted_bytes = 0;
  };

  bool write_with_lock(const Record& record, Router::Route route, WhenFull when_full);
  void end_allowance();
  void resolve_tracked(const Flush& flush, const std::vector<Offset>& first_offsets);
  bool admit(std::unique_lock<std::mutex>& lock, std::size_t bytes, WhenFull when_full);
  bool has_room(std::size_t bytes);
  void report_or_resume(Outcome outcome);
  void refuse_inside_claim() const;
  void append(const Record& record, Router::Route route);
  std::shared_ptr<Buffer> new_buffer();
  char* extend(std::size_t bytes);
  void accept_record(std::uint32_t partition, std::size_t bytes);
  /// Returns whether the I/O thread must be woken.
  bool mark_due();
  void make_due();
  [[nodiscard]] bool may_cut() const { return unanswered_flushes_ < wire::max_unanswered_flushes; }
  void cut();

  EventLoop& loop_;
  Router router_;
  const std::size_t flush_bytes_;
  const Duration flush_interval_;
  const std::size_t buffer_bytes_;
  const Wakers wakers_;
  const std::shared_ptr<BufferPool> pool_;

  mutable std::mutex mutex_;
  std::condition_variable room_;
  OwnerGate gate_;
  Allowance allowance_;
  std::shared_ptr<Flush> filling_;
  RoomSource rooms_;
  bool last_was_full_ = false;
  Instant filling_since_;
  bool due_ = false;
  bool timer_running_ = false;
  std::optional<Claimed> claim_;
  std::vector<std::shared_ptr<Flush>> complete_;
  std::size_t unanswered_flushes_ = 0;
  std::size_t unanswered_bytes_ = 0;
  std::uint64_t written_ = 0;
  std::uint64_t committed_ = 0;
  std::deque<Awaited> awaited_;
  /// Promises by the number of their record.
  std::deque<std::pair<std::uint64_t, std::promise<RecordPosition>>> tracked_;
  MaybeError failure_;
  bool reported_ = false;
  bool fatal_ = false;

  bool closing_ = false;
  bool closed_ = false;
};

}  // namespace runnel::producer
