#include "stream/io/segment_tail.h"

#include <runnel/format/segment.h>

#include <deque>

#include "stream/base/rare_path.h"

namespace runnel {
namespace {

enum class Way : std::uint8_t { cached, direct, growth };

/// Starts a file's operations in order, and never two ways of writing at once. A direct write that
/// met a page which another was changing would leave stale bytes in the cache.
class Turns : public std::enable_shared_from_this<Turns> {
 public:
  using Start = std::function<void(DiskDone)>;

  void add(Way way, Start start, DiskDone done) {
    waiting_.push_back({way, std::move(start), std::move(done)});
    start_what_may();
  }

 private:
  struct Operation {
    Way way;
    Start start;
    DiskDone done;
  };

  void start_what_may() {
    while (!waiting_.empty() &&
           (running_ == 0 || (waiting_.front().way == way_ && way_ != Way::growth))) {
      Operation next = std::move(waiting_.front());
      waiting_.pop_front();
      way_ = next.way;
      ++running_;
      next.start([self = shared_from_this(), done = std::move(next.done)](const Result<>& result) {
        --self->running_;
        self->start_what_may();
        done(result);
      });
    }
  }

  std::deque<Operation> waiting_;
  std::size_t running_ = 0;
  Way way_ = Way::cached;
};

class SegmentTail final : public WritableFile, public std::enable_shared_from_this<SegmentTail> {
 public:
  SegmentTail(EventLoop& loop, std::shared_ptr<OwnRings> rings, NewSegment segment)
      : loop_{loop},
        rings_{std::move(rings)},
        name_{segment.name},
        path_{std::move(segment.path)},
        file_{std::move(segment.file)},
        growth_limit_{segment.capacity - segment.capacity % format::block_bytes} {}
  SegmentTail(const SegmentTail&) = delete;
  SegmentTail& operator=(const SegmentTail&) = delete;
  ~SegmentTail() override {
    if (const auto ring = ring_.lock()) ring->withdraw_for(path_);
  }

  RoomSource rooms() override { return can_be_direct_ ? rings_->rooms_of(name_.topic) : nullptr; }

  void write(FilePosition position, std::span<const char> bytes, DiskDone done) override {
    const std::optional<Room> copy = put_in_ring(position, bytes);
    const FilePosition end = position + bytes.size();
    if (copy) {
      if (copy->keeper) bytes = copy->bytes;
      allocate_past(position, end);
    } else if (syncs_ >= loop_.thresholds.syncs_before_zeros &&
               bytes.size() <= loop_.thresholds.small_flush_bytes) {
      write_zeros_past(position, end);
    }
    written_end_ = std::max(written_end_, end);
    add_write(copy ? Way::direct : Way::cached, position, bytes,
              [copy, done = std::move(done)](const Result<>& written) { done(written); });
  }

  void sync(DiskDone done) override {
    ++syncs_;
    file_->sync(std::move(done));
  }

  void limit_growth(FilePosition end) override { allowed_end_ = end; }

  void release_cache(FilePosition position, std::uint64_t bytes) override {
    file_->release_cache(position, bytes);
  }

 private:
  /// Nothing if the bytes are not to go through the ring, and no room if they lie in it already.
  std::optional<Room> put_in_ring(FilePosition position, std::span<const char> bytes) {
    if (!can_be_direct_ || !loop_.thresholds.may_be_direct(position, bytes.size()))
      return std::nullopt;
    const std::shared_ptr<Ring> ring = rings_->ring_for(name_.topic, bytes.size());
    ring_ = ring;
    if (!ring || !ring->offer_for(path_)) return std::nullopt;
    if (ring->list(bytes, name_.id, position)) return Room{};
    Room copy = ring->rooms()(bytes.size());
    if (!copy.keeper) return std::nullopt;
    std::ranges::copy(bytes, copy.bytes.data());
    ring->list(copy.bytes, name_.id, position);
    return copy;
  }

  void add(Way way, Turns::Start start, DiskDone done) {
    std::shared_ptr<Turns> turns = turns_.lock();
    if (!turns) turns_ = turns = std::make_shared<Turns>();
    turns->add(way, std::move(start), std::move(done));
  }

  void add_write(Way way, FilePosition position, std::span<const char> bytes, DiskDone done) {
    const auto start = [self = shared_from_this(), way, position, bytes](DiskDone finished) {
      if (!self->file_->set_direct(way == Way::direct)) {
        rare_path<"writer: its file system has no direct writes">();
        self->can_be_direct_ = false;
      }
      self->file_->write(position, bytes, std::move(finished));
    };
    add(way, start, std::move(done));
  }

  // In proportion, so that a small segment stays small.
  [[nodiscard]] FilePosition well_past(FilePosition end, std::uint64_t most) const {
    return std::min(
        {format::next_block(end + std::min(raw(end), most)), growth_limit_, allowed_end_});
  }

  void allocate_past(FilePosition position, FilePosition end) {
    if (end > growth_limit_ || end <= allocated_end_) return;
    rare_path<"writer: it allocates space ahead">();
    allocated_end_ = well_past(end, loop_.thresholds.most_allocated_ahead);
    grow([file = file_, first = position, last = allocated_end_](DiskDone finished) {
      file->allocate(first, last, std::move(finished));
    });
  }

  void write_zeros_past(FilePosition position, FilePosition end) {
    const FilePosition first = std::max({position, written_end_, zeros_end_});
    if (end > growth_limit_ || end <= first) return;
    rare_path<"writer: it writes zeros ahead">();
    zeros_end_ = well_past(end, loop_.thresholds.most_zeros_ahead);
    const auto zeros = std::make_shared<std::string>(raw(zeros_end_) - raw(first), '\0');
    grow([file = file_, first, zeros](DiskDone finished) {
      file->set_direct(false);
      file->write(first, *zeros, [zeros, finished = std::move(finished)](const Result<>& result) {
        finished(result);
      });
    });
  }

  // Growth that fails must not keep the last free space. The write behind it reports the cause.
  void grow(const Turns::Start& start) {
    const auto undoing = [self = shared_from_this(), start, end = written_end_](DiskDone finished) {
      start([self, end, finished = std::move(finished)](const Result<>& grown) {
        if (!grown) self->stop_growing(end);
        finished(grown);
      });
    };
    add(Way::growth, undoing, [](const Result<>&) {});
  }

  void stop_growing(FilePosition end) try {
    rare_path<"writer: it cannot grow its file ahead">();
    growth_limit_ = {};
    loop_.disk().truncate_now(path_, end);
  } catch (const Error&) {
    return;
  }

  EventLoop& loop_;
  const std::shared_ptr<OwnRings> rings_;
  const SegmentName name_;
  const std::filesystem::path path_;
  const std::shared_ptr<File> file_;
  FilePosition growth_limit_;
  FilePosition allowed_end_{UINT64_MAX};
  /// Owned by the operations under way, whose callbacks may own this file.
  std::weak_ptr<Turns> turns_;
  std::weak_ptr<Ring> ring_;
  FilePosition written_end_{};
  FilePosition allocated_end_{};
  FilePosition zeros_end_{};
  std::size_t syncs_ = 0;
  bool can_be_direct_ = true;
};

}  // namespace

std::uint64_t most_growth_ahead(const IoThresholds& thresholds, FilePosition position,
                                std::size_t bytes) {
  return std::min(raw(position) + bytes, thresholds.may_be_direct(position, bytes)
                                             ? thresholds.most_allocated_ahead
                                             : thresholds.most_zeros_ahead);
}

std::shared_ptr<WritableFile> make_segment_tail(EventLoop& loop, std::shared_ptr<OwnRings> rings,
                                                NewSegment segment) {
  return std::make_shared<SegmentTail>(loop, std::move(rings), std::move(segment));
}

}  // namespace runnel
