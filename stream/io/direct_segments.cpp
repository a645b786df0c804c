#include <runnel/format/segment.h>

#include "stream/base/store_files.h"
#include "stream/io/ring_reader.h"
#include "stream/io/segment_tail.h"

namespace runnel {
namespace {

// Short, because an open file keeps its space after it is deleted.
constexpr Duration open_file_time = 100ms;

class DirectSegments final : public Segments, public std::enable_shared_from_this<DirectSegments> {
 public:
  DirectSegments(EventLoop& loop, std::filesystem::path root, bool shared_file_system,
                 std::shared_ptr<SegmentSource> cold)
      : loop_{loop},
        root_{std::move(root)},
        shared_file_system_{shared_file_system},
        cold_{std::move(cold)} {}

  std::shared_ptr<WritableFile> create(const SegmentName& name, std::uint64_t capacity) override {
    const auto path = format::segment_path(root_, name.topic, name.id);
    std::shared_ptr<File> file = loop_.disk().create(path);
    loop_.disk().sync_directory(path.parent_path());
    // Other hosts would cache the zeros ahead of the end, and cannot reach a ring.
    if (shared_file_system_) return file;
    return make_segment_tail(loop_, own_rings_, {name, path, std::move(file), capacity});
  }

  void read(const SegmentName& name, FilePosition position, std::span<char> bytes, bool afresh,
            ReadDone done) override {
    if (tail_ && tail_id_ == name.id && !afresh && !ring_reader_->has_rings_of(name.topic) &&
        bytes.size() <= loop_.thresholds.small_flush_bytes)
      return tail_->read(position, bytes, std::move(done));
    const auto path = format::segment_path(root_, name.topic, name.id);
    const auto read_the_rest = [self = shared_from_this(), name, path, position, bytes,
                                done](std::size_t filled) {
      if (filled == bytes.size()) return done(filled);
      self->read_file(
          name, path, position + filled, bytes.subspan(filled), false,
          [done, filled](Result<std::size_t> rest) { done(rest ? filled + *rest : rest); });
    };
    // A cold read is made again after its fetch, and must not then get a bad ring's bytes once
    // more.
    if (afresh || shared_file_system_ || (cold_ && cold_->is_known_to_have(name.id)) ||
        !ring_reader_->start({name, path, position, bytes, read_the_rest}))
      read_file(name, path, position, bytes, afresh, std::move(done));
  }

  void await(const SegmentName& name, FilePosition position, std::size_t bytes, bool may_wait,
             DiskDone done) override {
    bool is_missing = false;
    const auto look = [&] {
      is_missing = !loop_.disk().open(format::segment_path(root_, name.topic, name.id));
    };
    if (cold_ && attempt(look) && is_missing)
      return cold_->await(name, position, bytes, may_wait, std::move(done));
    loop_.post([done = std::move(done)] { done({}); });
  }

 private:
  void read_file(const SegmentName& name, const std::filesystem::path& path, FilePosition position,
                 std::span<char> bytes, bool afresh, ReadDone done) {
    std::shared_ptr<File> file;
    try {
      file = loop_.disk().open(path);
      if (!file) require_mounted(loop_.disk(), root_);
      if (!file && !cold_) throw missing_file();
    } catch (const Error& error) {
      return loop_.post([done = std::move(done), error] { done(tl::unexpected{error}); });
    }
    if (!file) return read_cold(name, position, bytes, afresh, std::move(done));
    if (afresh && shared_file_system_) file->forget_cache_now(position, bytes.size());
    if (afresh || shared_file_system_) return file->read(position, bytes, std::move(done));
    if (loop_.thresholds.may_be_direct(position, bytes.size()))
      return file->read_once(position, bytes, std::move(done));
    file->read(position, bytes, std::move(done));
    if (!tail_) keep_open(name.id, std::move(file));
  }

  // The relay lets a direct client have just the segments that are cold.
  void read_cold(const SegmentName& name, FilePosition position, std::span<char> bytes, bool afresh,
                 ReadDone done) {
    cold_->read(name, position, bytes, afresh, [done = std::move(done)](Result<std::size_t> count) {
      done(failed_with(count, ErrorCode::not_granted) ? tl::unexpected{missing_file()}
                                                      : std::move(count));
    });
  }

  void keep_open(SegmentId id, std::shared_ptr<File> file) {
    tail_id_ = id;
    tail_ = std::move(file);
    loop_.after(open_file_time, [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->tail_.reset();
    });
  }

  EventLoop& loop_;
  std::filesystem::path root_;
  bool shared_file_system_;
  std::shared_ptr<SegmentSource> cold_;
  /// The file of a recent read, which the next small one is likely to need.
  std::shared_ptr<File> tail_;
  SegmentId tail_id_{};
  std::shared_ptr<OwnRings> own_rings_ = std::make_shared<OwnRings>(loop_);
  std::shared_ptr<RingReader> ring_reader_ = std::make_shared<RingReader>(loop_);
};

}  // namespace

void require_mounted(Disk& disk, const std::filesystem::path& data_directory) {
  if (disk.open(data_directory / run_id_file)) return;
  throw make_error(ErrorCode::io_error, "the data directory {} has gone: is it mounted?",
                   quote(data_directory.native()));
}

std::shared_ptr<Segments> direct_segments(EventLoop& loop, std::filesystem::path data_directory,
                                          bool shared_file_system,
                                          std::shared_ptr<SegmentSource> cold) {
  return std::make_shared<DirectSegments>(loop, std::move(data_directory), shared_file_system,
                                          std::move(cold));
}

}  // namespace runnel
