#pragma once

#include <condition_variable>
#include <deque>
#include <future>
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
    /// Like `now`, but the calling thread offers to do the work itself. It may be empty.
    std::function<void(Lending)> here;
    /// Call interval_passed() after this long.
    std::function<void(Duration)> after;
  };

  WriteBuffer(EventLoop& loop, const TopicInfo& topic, const WriterOptions& options, Wakers wakers,
              std::shared_ptr<BufferPool> pool);

  // For application threads.

  /// Throws what writing this record would, whatever the writer's state. Returns its stored size.
  std::size_t check(const Record& record) const {  // NOLINT(modernize-use-nodiscard)
    return router_.route(record, record.value.size()).encoded_bytes;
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
  /// With `lending`, this thread writes a small flush itself if no other is under way. That saves
  /// up to three wake-ups.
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

  // For the I/O thread. A *bundle* is some records and their tags, which go into one flush and so
  // into one commit. Bundles with checked tags share flushes only with each other, so that a
  // refusal takes no other records with it. A writer that has any must take only bundles.

  /// A bundle of about this size fills a flush.
  [[nodiscard]] std::size_t flush_bytes() const { return flush_bytes_; }
  /// Whether a bundle, of any size, may be written now. Throws if the writer has failed.
  bool has_room_for_bundle();
  /// Starts the commit of a bundle whose records have passed check() and take `bytes` together.
  /// `for_each` calls its argument with each of them. Returns how many records came before them.
  /// Throws, and takes nothing, if the records or the tags are too large for one commit.
  template <class ForEach>
  std::uint64_t write_bundle(const ForEach& for_each, std::size_t bytes,
                             std::vector<RecordTag> tags) {
    const std::lock_guard lock{mutex_};
    Flush& flush = begin_bundle(bytes, std::move(tags));
    const std::uint64_t records_before = flush.records();
    const std::size_t bytes_before = flush.record_bytes();
    for_each(
        [&](const Record& record) { encode(record, router_.route(record, record.value.size())); });
    return end_bundle(flush.records() - records_before, flush.record_bytes() - bytes_before);
  }

  /// The flushes that are complete. One that is merely due is cut only if the disk is idle, so
  /// that the commits which arrive during one sync share the next. Later ones are filled in
  /// `rooms`.
  std::vector<std::shared_ptr<Flush>> take(bool disk_idle, const RoomSource& rooms = {});
  /// The topic has been altered.
  void follow(const TopicInfo& topic);
  void interval_passed();
  /// The broker has answered the oldest flush, so its memory no longer counts.
  void answered(const Flush& flush);
  /// The next flush is committed. Under a mandate, this comes before its answer.
  void committed(const Flush& flush, const std::vector<Offset>& first_offsets);
  /// The broker has refused the oldest flush for a checked tag, and the writer goes on without it.
  void dropped(const Flush& flush);
  /// Fails the awaited commits and the next call. A fatal error fails every later call.
  void fail(const Error& error, bool fatal);
  /// True from a failure until the application has heard of it and called again.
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
    /// If the records ahead of the claim have been cut off, the old flush that has its memory.
    std::shared_ptr<Flush> left_in;
  };

  /// What the owning thread may add to the flush without the lock. The totals lag meanwhile.
  struct Allowance {
    std::size_t bytes_left = 0;
    std::uint64_t counted_records = 0;
    std::size_t counted_bytes = 0;
  };

  /// Adds a record to the flush that is being filled, and leaves the totals as they are.
  void encode(const Record& record, Router::Route route) {
    format::encode_record(filling_->extend(route.encoded_bytes), record);
    if (record.timestamp) filling_->note_event_time();
    filling_->accept_record(router_.pick_partition(route), route.encoded_bytes);
  }
  Flush& begin_bundle(std::size_t bytes, std::vector<RecordTag> tags);
  std::uint64_t end_bundle(std::uint64_t records, std::size_t bytes);
  [[nodiscard]] std::size_t usual_room() const;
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
  /// The most that the tags of `filling_` take in a notification.
  std::size_t tag_bytes_ = 0;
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
  std::optional<Error> failure_;
  bool reported_ = false;
  bool fatal_ = false;

  bool closing_ = false;
  bool closed_ = false;
};

}  // namespace runnel::producer
