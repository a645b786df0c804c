#include "producer/engine/write_buffer.h"

#include <runnel/format/segment.h>

#include "stream/base/rare_path.h"
#include "stream/protocol/messages.h"

namespace runnel::producer {
namespace {

// A segment rolls only between flushes, so small flushes keep it close to its size.
constexpr std::uint64_t least_flushes_per_segment = 4;
// A long run of records gives up the lock now and then, because the I/O thread needs it too.
constexpr std::size_t most_records_per_lock = 256;
// When the ring comes round to a flush that is still being filled, none of its writers can use it.
// So a flush is filled there only if it will be cut within this time.
constexpr Duration longest_stay_in_ring = 20ms;

// The tags of a commit go in one message, together with the list of its batches.
constexpr std::size_t most_tag_bytes = wire::max_frame_bytes - 2_MiB;

// At least what the tag takes in a notification.
std::size_t size_of(const wire::TagT& tag) {
  constexpr std::size_t overhead = 96;
  if (tag.name.size() + tag.value.size() > 4_KiB)
    throw Error{ErrorCode::limit_exceeded, "a tag has at most 4 KiB"};
  return overhead + tag.name.size() + tag.value.size() + tag.replaces.size();
}

std::size_t flush_threshold(const TopicInfo& topic, const WriterOptions& options) {
  return std::min(options.flush_bytes,
                  options.segment_bytes.value_or(topic.segment_bytes) / least_flushes_per_segment);
}

}  // namespace

WriteBuffer::WriteBuffer(EventLoop& loop, const TopicInfo& topic, const WriterOptions& options,
                         Wakers wakers, std::shared_ptr<BufferPool> pool)
    : loop_{loop},
      router_{topic, options.partitioner},
      flush_bytes_{flush_threshold(topic, options)},
      flush_interval_{options.flush_interval},
      buffer_bytes_{options.buffer_bytes},
      wakers_{std::move(wakers)},
      pool_{std::move(pool)} {}

// Flattened because it runs once for each record, and its calls cost as much as its work.
[[gnu::flatten]] bool WriteBuffer::write(const Record& record, WhenFull when_full) {
  const Router::Route route = router_.route(record, record.value.size());
  const auto append_within_allowance = [&] {
    if (route.encoded_bytes > allowance_.bytes_left) return false;
    allowance_.bytes_left -= route.encoded_bytes;
    encode(record, route);
    return true;
  };
  return gate_.pass(append_within_allowance) || write_with_lock(record, route, when_full);
}

[[gnu::noinline]] bool WriteBuffer::write_with_lock(const Record& record, Router::Route route,
                                                    WhenFull when_full) {
  std::unique_lock lock{mutex_};
  if (!admit(lock, route.encoded_bytes, when_full)) return false;
  append(record, route);
  if (filling_ && !due_ && unanswered_bytes_ < buffer_bytes_ &&
      gate_.try_to_open(loop_.thresholds.writes_before_owning)) {
    // The allowance ends short of the record that fills the flush or the buffer, since that one
    // needs the lock.
    allowance_ = {
        std::min(flush_bytes_ - filling_->record_bytes() - 1, buffer_bytes_ - unanswered_bytes_),
        filling_->records(), filling_->record_bytes()};
  }
  return true;
}

void WriteBuffer::end_allowance() {
  if (!gate_.is_open()) return;
  gate_.close();
  if (filling_->records() > allowance_.counted_records)
    rare_path<"writer: its owner writes with no lock">();
  written_ += filling_->records() - allowance_.counted_records;
  unanswered_bytes_ += filling_->record_bytes() - allowance_.counted_bytes;
}

[[gnu::flatten]] void WriteBuffer::write_many(std::span<const Record>& records,
                                              WhenFull when_full) {
  std::array<Router::Route, most_records_per_lock> routes;
  while (!records.empty()) {
    std::size_t count = 0;
    try {
      for (std::size_t bytes = 0;
           count < std::min(records.size(), routes.size()) && bytes < flush_bytes_; ++count) {
        routes[count] = router_.route(records[count], records[count].value.size());
        bytes += routes[count].encoded_bytes;
      }
    } catch (...) {
      // The records ahead of a bad one are taken first.
      if (count == 0) throw;
    }
    std::unique_lock lock{mutex_};
    for (const Router::Route route : std::span{routes}.first(count)) {
      if (!admit(lock, route.encoded_bytes, when_full)) return;
      append(records.front(), route);
      records = records.subspan(1);
    }
  }
}

std::future<RecordPosition> WriteBuffer::write_tracked(const Record& record, bool hurry,
                                                       WhenFull when_full) {
  const Router::Route route = router_.route(record, record.value.size());
  std::unique_lock lock{mutex_};
  if (!admit(lock, route.encoded_bytes, when_full)) return {};
  append(record, route);
  if (hurry) make_due();
  return tracked_.emplace_back(written_ - 1, std::promise<RecordPosition>{}).second.get_future();
}

bool WriteBuffer::has_room_for_bundle() {
  const std::lock_guard lock{mutex_};
  end_allowance();
  if (failure_) report_or_resume(Outcome::failed);
  // The last bundle may pass the limit. A large one would otherwise wait for ever among small ones.
  return has_room(1);
}

Flush& WriteBuffer::begin_bundle(std::size_t bytes, std::vector<RecordTag> tags) {
  if (bytes > Flush::max_bytes)
    throw Error{ErrorCode::limit_exceeded, "one commit holds at most 128 MiB"};
  std::size_t tag_bytes = 0;
  bool has_checked_tags = false;
  for (const auto& [record, tag] : tags) {
    tag_bytes += size_of(tag);
    has_checked_tags = has_checked_tags || tag.is_checked;
  }
  if (tag_bytes > most_tag_bytes)
    throw Error{ErrorCode::limit_exceeded, "the tags of one commit take at most 14 MiB"};
  if (filling_ &&
      (filling_->record_bytes() + bytes > usual_room() || tag_bytes_ + tag_bytes > most_tag_bytes ||
       filling_->has_checked_tags() != has_checked_tags))
    cut();
  if (!filling_) filling_ = std::make_shared<Flush>(new_buffer(), loop_.wall_time());
  for (auto& [record, tag] : tags)
    filling_->add_tag({filling_->records() + record, std::move(tag)});
  tag_bytes_ += tag_bytes;
  return *filling_;
}

std::uint64_t WriteBuffer::end_bundle(std::uint64_t records, std::size_t bytes) {
  unanswered_bytes_ += bytes;
  const bool must_wake = mark_due();
  const bool is_cut = filling_->record_bytes() >= flush_bytes_ && may_cut();
  if (is_cut) cut();
  if (must_wake || is_cut) wakers_.now();
  return std::exchange(written_, written_ + records);
}

void WriteBuffer::append(const Record& record, Router::Route route) {
  format::encode_record(extend(route.encoded_bytes), record);
  if (record.timestamp) filling_->note_event_time();
  accept_record(router_.pick_partition(route), route.encoded_bytes);
}

std::optional<std::span<char>> WriteBuffer::claim(const Record& metadata, std::size_t bytes,
                                                  WhenFull when_full) {
  const Router::Route route = router_.route(metadata, bytes);
  std::unique_lock lock{mutex_};
  if (!admit(lock, route.encoded_bytes, when_full)) return std::nullopt;
  char* const value = format::encode_around_value(extend(route.encoded_bytes), metadata, bytes);
  claim_ = {std::this_thread::get_id(), router_.pick_partition(route), route.encoded_bytes,
            metadata.timestamp.has_value()};
  return std::span{value, bytes};
}

void WriteBuffer::end_claim(bool publish) {
  const std::lock_guard lock{mutex_};
  const Claimed claim = std::exchange(claim_, std::nullopt).value();
  if (!publish && !claim.left_in) filling_->drop(claim.bytes);
  // An empty flush has no timer and would never be cut, so its memory is given back here.
  if (!publish && filling_ && filling_->records() == 0) filling_.reset();
  if (publish && claim.left_in)
    std::memcpy(extend(claim.bytes), claim.left_in->bytes().last(claim.bytes).data(), claim.bytes);
  if (publish && claim.has_event_time) filling_->note_event_time();
  if (publish) accept_record(claim.partition, claim.bytes);
  room_.notify_all();
}

bool WriteBuffer::admit(std::unique_lock<std::mutex>& lock, std::size_t bytes, WhenFull when_full) {
  while (true) {
    end_allowance();
    // Whatever became of earlier records, this one is not taken.
    if (failure_) report_or_resume(Outcome::failed);
    if (closing_) throw Error{ErrorCode::closed, "the writer is closed"};
    if (claim_) {
      refuse_inside_claim();
    } else if (has_room(bytes)) {
      return true;
    }
    if (when_full == WhenFull::refuse) return false;
    room_.wait(lock);
  }
}

bool WriteBuffer::has_room(std::size_t bytes) {
  if (!may_cut()) return false;
  if (unanswered_bytes_ == 0 || unanswered_bytes_ + bytes <= buffer_bytes_) return true;
  // Room comes only from a commit, so there must be one on its way.
  if (unanswered_flushes_ == 0) make_due();
  return false;
}

void WriteBuffer::report_or_resume(Outcome outcome) {
  const Error& failure = failure_.value();
  if (!std::exchange(reported_, true) || fatal_)
    throw with_outcome(failure, std::min(outcome, failure.outcome()));
  failure_.reset();
  wakers_.now();
}

void WriteBuffer::refuse_inside_claim() const {
  if (claim_ && claim_->thread == std::this_thread::get_id()) {
    throw Error{ErrorCode::invalid_argument, "this thread must first publish or drop its claim"};
  }
}

// The last record of a flush usually ends past the threshold, so a flush gets some more room.
std::size_t WriteBuffer::usual_room() const { return flush_bytes_ + flush_bytes_ / 8; }

[[gnu::noinline]] std::shared_ptr<Buffer> WriteBuffer::new_buffer() {
  const FilePosition end = format::next_block(FilePosition{usual_room()});
  const bool will_fill_soon = last_was_full_ && flush_interval_ <= longest_stay_in_ring;
  Room room = rooms_ && will_fill_soon ? rooms_(raw(end)) : Room{};
  if (!room.keeper) return pool_->take(0, flush_bytes_);
  rare_path<"ring: a flush is filled in it">();
  return std::make_shared<Buffer>(std::move(room));
}

char* WriteBuffer::extend(std::size_t bytes) {
  if (!filling_) filling_ = std::make_shared<Flush>(new_buffer(), Timestamp{});
  return filling_->extend(bytes);
}

void WriteBuffer::accept_record(std::uint32_t partition, std::size_t bytes) {
  filling_->accept_record(partition, bytes);
  ++written_;
  unanswered_bytes_ += bytes;
  // A flush gets its time from its first record, and not from when a claim took room in it, which
  // may have been long ago.
  if (filling_->records() == 1) filling_->set_time(loop_.wall_time());
  if (filling_->record_bytes() >= flush_bytes_) {
    due_ = true;
    if (may_cut()) cut();
    wakers_.now();
  } else if (filling_->records() == 1) {
    filling_since_ = loop_.now();
    if (!std::exchange(timer_running_, true)) wakers_.after(flush_interval_);
  }
}

bool WriteBuffer::mark_due() {
  return filling_ && filling_->records() > 0 && !std::exchange(due_, true);
}

void WriteBuffer::make_due() {
  if (mark_due()) wakers_.now();
}

void WriteBuffer::cut() {
  if (claim_) {
    rare_path<"writer: a flush is cut under a claim">();
    claim_->left_in = filling_;
    filling_ = filling_->copy_kept(*pool_);
  }
  last_was_full_ = filling_->record_bytes() >= flush_bytes_;
  complete_.push_back(std::move(filling_));
  ++unanswered_flushes_;
  router_.move_on();
  tag_bytes_ = 0;
  due_ = false;
}

std::shared_future<void> WriteBuffer::commit(std::optional<Lending> lending) {
  std::unique_lock lock{mutex_};
  end_allowance();
  if (failure_) report_or_resume(Outcome::unknown);
  if (written_ == committed_) {
    Awaited nothing;
    nothing.promise.set_value();
    return nothing.future;
  }
  if (awaited_.empty() || awaited_.back().records != written_)
    awaited_.push_back({.records = written_});
  std::shared_future<void> done = awaited_.back().future;
  const bool wake = mark_due();
  const bool lends = wake && lending && wakers_.here &&
                     written_ - committed_ == filling_->records() &&
                     filling_->record_bytes() <= loop_.thresholds.small_flush_bytes;
  // The lock goes first, or the I/O thread would wake only to wait for it.
  lock.unlock();
  if (lends) {
    wakers_.here(*lending);
  } else if (wake) {
    wakers_.now();
  }
  return done;
}

bool WriteBuffer::begin_closing() {
  std::unique_lock lock{mutex_};
  refuse_inside_claim();
  end_allowance();
  closing_ = true;
  room_.notify_all();
  room_.wait(lock, [this] { return !claim_; });
  return !closed_;
}

void WriteBuffer::finish_closing() {
  const std::lock_guard lock{mutex_};
  closed_ = true;
}

bool WriteBuffer::is_closed() const {
  const std::lock_guard lock{mutex_};
  return closed_;
}

bool WriteBuffer::has_uncommitted() const {
  const std::lock_guard lock{mutex_};
  return committed_ < written_;
}

std::uint64_t WriteBuffer::committed_records() const {
  const std::lock_guard lock{mutex_};
  return committed_;
}

std::vector<std::shared_ptr<Flush>> WriteBuffer::take(bool disk_idle, const RoomSource& rooms) {
  const std::lock_guard lock{mutex_};
  rooms_ = rooms;
  if (due_ && disk_idle && complete_.empty() && may_cut()) cut();
  return std::exchange(complete_, {});
}

void WriteBuffer::follow(const TopicInfo& topic) {
  const std::lock_guard lock{mutex_};
  end_allowance();
  router_.follow(topic);
}

void WriteBuffer::interval_passed() {
  const std::lock_guard lock{mutex_};
  timer_running_ = false;
  if (!gate_.is_open() && (!filling_ || filling_->records() == 0)) return;
  const Duration left = filling_since_ + flush_interval_ - loop_.now();
  if (left <= Duration::zero()) {
    end_allowance();
    return make_due();
  }
  timer_running_ = true;
  wakers_.after(left);
}

void WriteBuffer::resolve_tracked(const Flush& flush, const std::vector<Offset>& first_offsets) {
  const auto is_in_flush = [&] {
    return !tracked_.empty() && tracked_.front().first < committed_ + flush.records();
  };
  if (!is_in_flush()) return;
  const FlushPositions positions = flush.positions(first_offsets);
  for (; is_in_flush(); tracked_.pop_front()) {
    tracked_.front().second.set_value(positions[tracked_.front().first - committed_]);
  }
}

void WriteBuffer::answered(const Flush& flush) {
  std::unique_lock lock{mutex_};
  if (due_ && !may_cut()) {
    rare_path<"writer: a flush waits for the oldest one's answer">();
    wakers_.now();
  }
  --unanswered_flushes_;
  unanswered_bytes_ -= flush.record_bytes();
  lock.unlock();
  room_.notify_all();
}

void WriteBuffer::committed(const Flush& flush, const std::vector<Offset>& first_offsets) {
  std::vector<std::promise<void>> reached;
  std::unique_lock lock{mutex_};
  resolve_tracked(flush, first_offsets);
  committed_ += flush.records();
  for (; !awaited_.empty() && awaited_.front().records <= committed_; awaited_.pop_front()) {
    reached.push_back(std::move(awaited_.front().promise));
  }
  // Waking many threads takes long, and those that come back first would wait for the lock.
  lock.unlock();
  for (std::promise<void>& promise : reached) promise.set_value();
}

void WriteBuffer::dropped(const Flush& flush) {
  answered(flush);
  // The flush has only bundles, so no tracked record needs its offsets.
  committed(flush, {});
}

void WriteBuffer::fail(const Error& error, bool fatal) {
  const std::lock_guard lock{mutex_};
  if (fatal_) return;
  end_allowance();
  // Unless the failure is fatal, the writer keeps its records and may yet commit them.
  failure_ = fatal ? error : with_outcome(error, Outcome::unknown);
  fatal_ = fatal;
  reported_ = false;
  for (auto& [record, promise] : std::exchange(tracked_, {}))
    promise.set_exception(std::make_exception_ptr(*failure_));
  for (Awaited& commit : std::exchange(awaited_, {})) {
    commit.promise.set_exception(std::make_exception_ptr(*failure_));
  }
  room_.notify_all();
}

void WriteBuffer::acknowledge_failure() {
  const std::lock_guard lock{mutex_};
  reported_ = true;
}

bool WriteBuffer::has_reported_failure() const {
  const std::lock_guard lock{mutex_};
  return failure_ && reported_;
}

bool WriteBuffer::is_dead() const {
  const std::lock_guard lock{mutex_};
  return fatal_;
}

bool WriteBuffer::stalled() const {
  const std::lock_guard lock{mutex_};
  return failure_.has_value();
}

}  // namespace runnel::producer
