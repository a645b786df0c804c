#pragma once

#include <runnel/client_options.h>
#include <runnel/error.h>
#include <runnel/format/record.h>
#include <runnel/writer_options.h>

#include <future>
#include <memory>

namespace runnel {

class Client;
namespace producer {
class WriteBuffer;
class FlushCommitter;
class Publisher;
}  // namespace producer

/// A call with several records failed after it had taken some. Its outcome is unknown.
class PartialWrite : public Error {
 public:
  PartialWrite(const Error& cause, std::size_t taken, std::size_t given);
  /// How many of the first records are stored, or may yet be. The others never will be.
  [[nodiscard]] std::size_t taken() const noexcept { return taken_; }
  [[nodiscard]] const Error& cause() const noexcept { return cause_; }

 private:
  Error cause_;
  std::size_t taken_;
};

/// Room for one record's value inside the writer's buffer. Other writes wait until it is published
/// or dropped, and a claim that is dropped writes nothing. It must not outlive its writer.
class Claim {
 public:
  Claim(Claim&& other) noexcept;
  Claim& operator=(Claim&& other) noexcept;
  ~Claim();

  /// Aligned to 8 bytes, and not cleared. Good until publish().
  [[nodiscard]] std::span<char> value() const { return value_; }
  void publish();

 private:
  friend class StreamWriter;
  Claim(producer::WriteBuffer& write_buffer, std::span<char> value)
      : write_buffer_{&write_buffer}, value_{value} {}

  producer::WriteBuffer* write_buffer_;
  std::span<char> value_;
};

/// Appends records to one topic. Any number of threads may share it.
///
/// A failure in the background makes the next call throw. Unless the topic was deleted, the records
/// that the writer holds are still pending then, and the call after that tries them again.
class StreamWriter {
 public:
  StreamWriter(StreamWriter&& other) noexcept;
  StreamWriter& operator=(StreamWriter&& other) noexcept;
  /// Closes the writer. It can only log a failure, so call close() to learn of one.
  ~StreamWriter();

  /// Copies the record into the buffer, and waits while the buffer is full.
  void write_record(std::string_view value) { write_record(Record{.value = value}); }
  void write_record(const Record& record);
  /// Returns false, and writes nothing, if the call would have to wait.
  [[nodiscard]] bool try_write_record(std::string_view value) {
    return try_write_record(Record{.value = value});
  }
  [[nodiscard]] bool try_write_record(const Record& record);

  /// Writes them in order, and takes the lock once for many. If it fails after taking some, it
  /// throws PartialWrite with their count.
  void write_records(std::span<const Record> records);
  /// The same, but it stops where it would have to wait. Returns how many it took.
  [[nodiscard]] std::size_t try_write_records(std::span<const Record> records);

  /// Throws if this record is one that the writer would refuse. It writes nothing.
  void check(const Record& record) const;

  /// Like write_record(). The future gets the record's partition and offset once it is committed.
  [[nodiscard]] std::future<RecordPosition> write_tracked(const Record& record);

  /// Reserves a value of `bytes` to fill in place. The rest of the record comes from `metadata`.
  [[nodiscard]] Claim claim(std::size_t bytes, const Record& metadata = {});
  [[nodiscard]] std::optional<Claim> try_claim(std::size_t bytes, const Record& metadata = {});

  /// Returns once the broker has committed all that was written before the call.
  void commit();
  /// Returns false if that takes longer than `timeout`. The records are then still pending.
  [[nodiscard]] bool commit_for(std::chrono::nanoseconds timeout);
  /// Starts a commit and returns at once.
  std::shared_future<void> commit_async();
  /// The same for an event loop.
  void commit_async(OnDone done);
  [[nodiscard]] std::uint64_t committed_records() const;

  /// Commits, then tells the broker that this writer is done. If it throws, it can be called again.
  /// After `timeout` it throws timed_out, and the destructor then gives up the pending records.
  void close(std::chrono::nanoseconds timeout = no_timeout);

  /// The topic as it was when the writer was opened.
  [[nodiscard]] const TopicInfo& topic() const;

 private:
  friend class Producer;
  friend class producer::Publisher;
  StreamWriter(std::shared_ptr<Client> client, std::shared_ptr<producer::FlushCommitter> committer);
  [[nodiscard]] producer::WriteBuffer& write_buffer() const;

  std::shared_ptr<Client> client_;
  std::shared_ptr<producer::FlushCommitter> committer_;
};

}  // namespace runnel
