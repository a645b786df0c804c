#pragma once

#include <runnel/client_options.h>
#include <runnel/error.h>
#include <runnel/reader_options.h>
#include <runnel/records.h>

namespace runnel {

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
  /// Waits for the next record, and throws `closed` if the stream has ended. The view is good
  /// until the next read_record().
  RecordView read_record();

  /// The records that are ready, after waiting up to `timeout` for the first. None on a time-out
  /// or at the end.
  Records poll(std::chrono::nanoseconds timeout, std::size_t max_records = default_poll_records);
  /// Whether everything up to the end of the stream has been handed out.
  [[nodiscard]] bool ended();
  /// With Until::writers_closed: whether the stream ended because a writer died rather than closed.
  [[nodiscard]] bool writer_was_lost() const;

  /// For epoll and the like. When it is readable, call poll(0ns) until that returns nothing.
  /// The reader owns it: do not read or close it.
  [[nodiscard]] int descriptor();

  /// Stores the group's position after all that was handed out, and waits until that is durable.
  /// Throws `evicted` if some of those records' partitions have gone to another member.
  void ack();
  /// The same for one partition, up to and including `record`.
  void ack(const RecordView& record);

  /// Stores what an automatic ack would, which leaves out the records of the last read, and leaves
  /// the group.
  void close();

 private:
  friend class Consumer;
  StreamReader(std::string_view broker, const ClientOptions& client, const ReaderOptions& options,
               const std::vector<std::string>& topics);
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace runnel
