#pragma once

#include <deque>

#include "producer/engine/flush.h"
#include "producer/engine/writer_identity.h"

namespace runnel::producer {

/// Takes a writer's flushes to disk, in order, rolling segments as they fill. A flush is queued,
/// then submitted, written, and stored: synced if that is needed, with all before it stored too.
/// It is kept until it is committed. Everything here runs on the I/O thread.
class Appender : public std::enable_shared_from_this<Appender> {
 public:
  struct Events {
    /// An operation has finished, so advance() or a notification may be due.
    Task progress;
    /// An operation has failed. Nothing more is written until the next advance().
    std::function<void(const Error&)> failure;
  };

  Appender(Connection& connection, const WriterIdentity& identity,
           std::optional<std::uint64_t> segment_bytes, Events events);

  void set_compression(Compression codec) { codec_ = codec; }
  void add(std::shared_ptr<Flush> flush);
  /// Starts whatever I/O can start.
  void advance();

  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  /// How many of the oldest flushes are stored.
  [[nodiscard]] std::size_t stored() const;
  struct Stored {
    const Flush& flush;
    SegmentId segment;
    std::uint64_t sequence;
  };
  [[nodiscard]] Stored stored_at(std::size_t index) const;
  /// The sequence of the last flush that was popped.
  [[nodiscard]] std::uint64_t answered() const { return answered_; }
  /// Where a flush like the last one would best be filled. It may be empty.
  [[nodiscard]] const RoomSource& rooms_to_fill() const { return rooms_to_fill_; }
  /// Adds a stored flush to a notification.
  void describe(std::size_t index, wire::NotifyT& notify) const;

  [[nodiscard]] const Flush& oldest() const { return *entries_.front()->flush; }
  /// Removes the oldest flush, which is committed.
  std::shared_ptr<Flush> pop();
  /// Writes all flushes again into a new segment, because the broker has sealed the oldest one's.
  void rewrite_all();
  /// Removes the oldest flush, which is not committed. The broker takes no gap in a segment or in
  /// a sequence, so the others go into a new segment, each with the number of the one before it.
  std::shared_ptr<Flush> drop_oldest();
  /// For a writer that closes. It appends an empty batch, which shows even without the catalog that
  /// the last flush was committed. `done` runs whether or not that could be written.
  void write_closing_mark(const Task& done);
  /// Appends no more to this segment, or to whichever is current, and so lets go of its file.
  void retire(std::optional<SegmentId> segment);

 private:
  struct Segment {
    SegmentId id{};
    std::shared_ptr<WritableFile> file;
    std::uint64_t capacity = 0;
    FilePosition end = format::first_batch_position;
    /// The page cache before this has been given back.
    FilePosition released{};
    bool header_written = false;
    bool syncing = false;
    /// An abandoned segment is never written, synced or trusted again. After a failed sync, the
    /// kernel may drop the bytes and let the next sync succeed.
    bool abandoned = false;

    /// Whether the closing mark would still fit after `position`.
    [[nodiscard]] bool has_room_up_to(FilePosition position) const {
      return raw(position) + sizeof(format::BatchHeader) <= capacity;
    }
  };
  enum class Stage : std::uint8_t { queued, submitted, written, stored };
  struct QueuedFlush {
    std::shared_ptr<Flush> flush;
    Stage stage = Stage::queued;
    std::shared_ptr<Segment> segment;
    /// It is being compressed, or the kernel is reading its memory, perhaps for a segment that was
    /// abandoned since.
    bool busy = false;
  };

  void compress(const std::shared_ptr<QueuedFlush>& entry);
  void submit_queued();
  void submit(const std::shared_ptr<QueuedFlush>& entry, std::uint64_t sequence);
  void request_segment();
  void create_segment(const wire::SegmentT& granted);
  [[nodiscard]] bool must_sync() const;
  void store_written();
  static void release_cache(Segment& segment, FilePosition committed);
  void requeue_from(std::size_t first);
  DiskDone on_disk(const std::shared_ptr<Segment>& segment, std::function<void(bool sound)> done);

  Connection& connection_;
  const WriterIdentity& identity_;
  std::optional<std::uint64_t> segment_bytes_;
  Events events_;
  Compression codec_ = identity_.topic.info.compression;
  std::deque<std::shared_ptr<QueuedFlush>> entries_;
  std::uint64_t answered_ = 0;
  std::shared_ptr<Segment> current_;
  RoomSource rooms_to_fill_;
  bool opening_ = false;
};

}  // namespace runnel::producer
