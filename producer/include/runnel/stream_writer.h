#pragma once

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
  [[nodiscard]] std::uint64_t committed_records() const;

  /// Commits, then tells the broker that this writer is done. If it throws, it can be called again.
  void close();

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
