#include "producer/engine/appender.h"

#include <algorithm>

#include "stream/base/rare_path.h"

namespace runnel::producer {
namespace {

// Writes into recycled pages are several times faster than into a page cache that keeps growing.
// So a writer frees the cache behind itself, but leaves enough for a reader that lags a little.
constexpr std::uint64_t cached_tail_bytes = 128_MiB;
constexpr std::uint64_t release_step_bytes = 8_MiB;

}  // namespace

Appender::Appender(Connection& connection, const WriterIdentity& identity,
                   std::optional<std::uint64_t> segment_bytes, Events events)
    : connection_{connection},
      identity_{identity},
      segment_bytes_{segment_bytes},
      events_{std::move(events)} {}

void Appender::add(std::shared_ptr<Flush> flush) {
  entries_.push_back(std::make_shared<QueuedFlush>(QueuedFlush{.flush = std::move(flush)}));
  if (codec_ != Compression::none) compress(entries_.back());
}

// Writers compress, so that the work spreads over their cores and hosts. A large flush is
// compressed by a helper thread, because the I/O thread must keep sending heartbeats.
void Appender::compress(const std::shared_ptr<QueuedFlush>& entry) {
  EventLoop& loop = connection_.loop();
  if (entry->flush->packed_bytes() <= loop.thresholds.compressed_inline_bytes)
    return entry->flush->compress(codec_);
  rare_path<"writer: a helper compresses a flush">();
  entry->busy = true;
  loop.offload([flush = entry->flush, codec = codec_] { flush->compress(codec); },
               [weak = weak_from_this(), entry] {
                 entry->busy = false;
                 if (const auto self = weak.lock()) self->events_.progress();
               });
}

void Appender::advance() {
  store_written();
  submit_queued();
}

std::size_t Appender::stored() const {
  return std::ranges::find_if(entries_,
                              [](const auto& entry) { return entry->stage != Stage::stored; }) -
         entries_.begin();
}

Appender::Stored Appender::stored_at(std::size_t index) const {
  const QueuedFlush& entry = *entries_.at(index);
  return {*entry.flush, entry.segment->id, answered_ + 1 + index};
}

void Appender::describe(std::size_t index, wire::NotifyT& notify) const {
  const auto [flush, segment, sequence] = stored_at(index);
  identity_.add_flush(notify, sequence, answered_, segment, flush.extents(), flush.summaries());
}

std::shared_ptr<Flush> Appender::pop() {
  const QueuedFlush entry = *entries_.front();
  release_cache(*entry.segment, entry.flush->extents().front().file_offset);
  entries_.pop_front();
  ++answered_;
  return entry.flush;
}

void Appender::release_cache(Segment& segment, FilePosition committed) {
  if (segment.released + cached_tail_bytes + release_step_bytes > committed) return;
  segment.file->release_cache(segment.released, release_step_bytes);
  segment.released = segment.released + release_step_bytes;
}

void Appender::rewrite_all() { requeue_from(0); }

std::shared_ptr<Flush> Appender::drop_oldest() {
  requeue_from(0);
  std::shared_ptr<Flush> flush = entries_.front()->flush;
  entries_.pop_front();
  return flush;
}

void Appender::write_closing_mark(const Task& done) {
  const std::shared_ptr<Segment> segment = std::exchange(current_, nullptr);
  if (!segment || !entries_.empty()) return done();
  const auto mark = std::make_shared<std::array<char, sizeof(format::BatchHeader)>>();
  format::seal_batch(mark->data(), {.sequence = answered_ + 1,
                                    .answered_sequence = answered_,
                                    .segment = segment->id,
                                    .position = segment->end});
  segment->file->write(segment->end, *mark, [mark, done](const Result<>&) { done(); });
}

void Appender::retire(std::optional<SegmentId> segment) {
  if (current_ && segment.value_or(current_->id) == current_->id) current_.reset();
}

void Appender::requeue_from(std::size_t first) {
  current_.reset();
  for (std::size_t index = first; index < entries_.size(); ++index) {
    QueuedFlush& entry = *entries_[index];
    if (entry.segment) entry.segment->abandoned = true;
    entry.stage = Stage::queued;
    entry.segment.reset();
  }
}

void Appender::submit_queued() {
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    const std::shared_ptr<QueuedFlush>& entry = entries_[index];
    if (entry->stage != Stage::queued) continue;
    if (entry->busy) return;
    if (current_ && current_->end != format::first_batch_position &&
        !current_->has_room_up_to(current_->end + entry->flush->packed_bytes())) {
      current_.reset();
    }
    if (!current_) return request_segment();
    submit(entry, answered_ + 1 + index);
  }
}

void Appender::submit(const std::shared_ptr<QueuedFlush>& entry, std::uint64_t sequence) {
  FilePosition position = current_->end;
  std::size_t size = entry->flush->packed_bytes();
  RoomSource rooms;
  // A large flush is padded to whole blocks, so that it can bypass the page cache. Those of a
  // buffered topic stay in the page cache, since their commits must not wait for the disk.
  const FilePosition blocks_end = format::next_block(format::next_block(position) + size);
  if (size >= connection_.loop().thresholds.large_flush_bytes && !identity_.buffered() &&
      current_->has_room_up_to(blocks_end)) {
    position = format::next_block(position);
    size = raw(blocks_end) - raw(position);
    rooms = current_->file->rooms();
  }
  const bool is_copied_anyway = entry->flush->extents().size() > 1 || codec_ != Compression::none;
  rooms_to_fill_ = is_copied_anyway ? nullptr : rooms;
  const std::span<const char> bytes = entry->flush->place({.sequence = sequence,
                                                           .answered_sequence = answered_,
                                                           .segment = current_->id,
                                                           .position = position},
                                                          size, rooms);
  entry->segment = current_;
  entry->stage = Stage::submitted;
  entry->busy = true;
  current_->end = position + size;
  current_->file->write(position, bytes, on_disk(current_, [entry](bool sound) {
                          entry->busy = false;
                          if (sound) entry->stage = Stage::written;
                        }));
}

void Appender::request_segment() {
  if (std::exchange(opening_, true)) return;
  connection_.call<wire::SegmentT>(identity_.request<wire::OpenSegmentT>(),
                                   [weak = weak_from_this()](Result<wire::SegmentT> answer) {
                                     const auto self = weak.lock();
                                     if (!self) return;
                                     self->opening_ = false;
                                     try {
                                       self->create_segment(answer.value());
                                     } catch (const Error& error) {
                                       return self->events_.failure(error);
                                     }
                                     self->events_.progress();
                                   });
}

void Appender::create_segment(const wire::SegmentT& granted) {
  const SegmentId id{granted.id};
  const std::uint64_t capacity = segment_bytes_.value_or(granted.segment_bytes);
  const auto segment = std::make_shared<Segment>(
      Segment{.id = id,
              .file = connection_.segments().create({identity_.topic.info.id, id}, capacity),
              .capacity = capacity});

  const auto header = std::make_shared<std::string>(identity_.segment_header(id));
  segment->file->write({}, *header, on_disk(segment, [segment, header](bool sound) {
                         segment->header_written = sound;
                       }));
  current_ = segment;
}

// On a shared file system even a buffered topic is synced, because other hosts see nothing sooner.
bool Appender::must_sync() const {
  return !identity_.buffered() || connection_.info().shared_file_system;
}

// Only an unbroken run of written flushes may move on: nothing past a hole is announced.
void Appender::store_written() {
  std::vector<std::shared_ptr<QueuedFlush>> run;
  for (std::size_t index = stored(); index < entries_.size(); ++index) {
    const std::shared_ptr<QueuedFlush>& entry = entries_[index];
    if (entry->stage != Stage::written || !entry->segment->header_written) break;
    if (!must_sync()) {
      entry->stage = Stage::stored;
    } else if (run.empty() || run.back()->segment == entry->segment) {
      run.push_back(entry);
    } else {
      break;
    }
  }
  if (run.empty()) return;
  const std::shared_ptr<Segment> segment = run.front()->segment;
  if (std::exchange(segment->syncing, true)) return;
  segment->file->sync(on_disk(segment, [segment, run = std::move(run)](bool sound) {
    segment->syncing = false;
    if (!sound) return;
    for (const auto& entry : run) entry->stage = Stage::stored;
  }));
}

// `done` learns whether the operation succeeded on a segment that is still in use.
DiskDone Appender::on_disk(const std::shared_ptr<Segment>& segment,
                           std::function<void(bool)> done) {
  return [weak = weak_from_this(), segment, done = std::move(done)](const Result<>& result) {
    done(result && !segment->abandoned);
    const auto self = weak.lock();
    if (!self) return;
    if (result || segment->abandoned) return self->events_.progress();
    rare_path<"writer: a segment is abandoned">();
    segment->abandoned = true;
    self->requeue_from(self->stored());
    // The relay closes a file when its connection is lost. Going on in a new segment is enough.
    if (result.error().code() == ErrorCode::not_granted) return self->events_.progress();
    self->events_.failure(result.error());
  };
}

}  // namespace runnel::producer
