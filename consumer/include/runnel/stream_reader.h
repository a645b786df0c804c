#pragma once

#include <runnel/client_options.h>
#include <runnel/error.h>
#include <runnel/group.h>
#include <runnel/reader_options.h>
#include <runnel/records.h>

namespace runnel {

namespace consumer {
struct PartitionFilter;
}

inline constexpr std::size_t default_poll_records = 16'384;

/// Reads records, each partition's in order. One thread at a time may call it. It has a connection
/// and an I/O thread of its own, which read ahead and keep it in its group between calls.
class StreamReader {
 public:
  StreamReader(StreamReader&& other) noexcept;
  StreamReader& operator=(StreamReader&& other) noexcept;
  /// Closes the reader. It can only log a failure, so call close() to learn of one.
  ~StreamReader();

  /// Waits until there is a record or the stream has ended.
  [[nodiscard]] bool has_more_records();
  /// The same, but it also returns false after `timeout`.
  [[nodiscard]] bool wait_for_record(std::chrono::nanoseconds timeout);
  /// Waits for the next record, and throws `closed` if the stream has ended. The view is good
  /// until the next read_record().
  RecordView read_record();

  /// The records that are ready, after waiting up to `timeout` for the first. None on a time-out
  /// or at the end.
  Records poll(std::chrono::nanoseconds timeout, std::size_t max_records = default_poll_records);
  /// The same for one partition alone.
  Records poll(std::string_view topic, std::uint32_t partition, std::chrono::nanoseconds timeout,
               std::size_t max_records = default_poll_records);
  /// Whether the stream has ended, and the application has come back after its last records.
  [[nodiscard]] bool ended();
  /// Whether it has handed out all that its partitions had when it subscribed. On a compacted topic
  /// that includes the records which have since taken their place.
  [[nodiscard]] bool has_caught_up();
  /// With Until::writers_closed: whether the stream ended because a writer died rather than closed.
  [[nodiscard]] bool writer_was_lost() const;

  [[nodiscard]] ConnectionInfo connection() const;

  /// For epoll and the like. When it is readable, call poll(0ns) until that returns nothing.
  /// The reader owns it: do not read or close it.
  [[nodiscard]] int descriptor();

  /// Stores the group's position after all that was handed out, and waits until that is durable.
  /// Throws `evicted` if some of those records' partitions have gone to another member.
  /// After `timeout` it throws timed_out, and the destructor then does not wait for the broker.
  void ack(std::chrono::nanoseconds timeout = no_timeout);
  /// The same for one partition, up to and including `record`.
  void ack(const RecordView& record, std::chrono::nanoseconds timeout = no_timeout);
  /// Either of them, for an event loop. `record` may be null.
  void ack_async(const RecordView* record, OnDone done);

  /// All that was handed out, for AtomicWriter::commit(). It needs a group and AckMode::manual.
  [[nodiscard]] GroupProgress progress();
  /// Goes back to the group's stored positions.
  void rewind();

  /// Adds a topic or a pattern, with the reader's options. `from` is for topics that exist and that
  /// the reader does not have yet. Those that are made later are read from their first record.
  void subscribe(std::string_view topic, std::optional<From> from = {});
  /// Takes back a subscribe(), and leaves as close() would the topics that nothing else covers.
  void unsubscribe(std::string_view topic);
  /// In sorted order. A named subscriber's topics count as patterns.
  [[nodiscard]] std::vector<std::string> patterns() const;
  /// The partitions that the reader has now.
  [[nodiscard]] std::vector<PartitionName> assignment();

  /// Moves in one partition, or in all of the topic's that the reader has now.
  void seek(std::string_view topic, From from, std::optional<std::uint32_t> partition = {});
  /// Holds back one partition or the whole topic. A group member keeps what it has paused.
  void pause(std::string_view topic, std::optional<std::uint32_t> partition = {});
  void resume(std::string_view topic, std::optional<std::uint32_t> partition = {});

  /// Stores what an automatic ack would, which leaves out the records of the last read, and leaves
  /// the group.
  /// Throws timed_out after `timeout`, and is closed all the same.
  void close(std::chrono::nanoseconds timeout = no_timeout);

 private:
  friend class Consumer;
  StreamReader(std::string_view broker, const ClientOptions& client, const ReaderOptions& options,
               const std::vector<std::string>& topics);
  Records collect(const consumer::PartitionFilter& filter, std::chrono::nanoseconds timeout,
                  std::size_t max_records);
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace runnel
