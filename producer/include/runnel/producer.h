#pragma once

#include <runnel/atomic_writer.h>
#include <runnel/client_options.h>
#include <runnel/stream_writer.h>

namespace runnel {

/// A connection and an I/O thread, which its writers share and keep alive. Any thread may call it.
class Producer {
 public:
  /// Connects to the broker at "HOST:PORT", or throws.
  explicit Producer(std::string_view broker = default_broker_address,
                    const ClientOptions& options = {});

  [[nodiscard]] ConnectionInfo connection() const;

  /// Opens a writer, and first creates the topic if it is missing.
  StreamWriter create_topic(std::string_view name, const WriterOptions& options = {});
  /// The same, but a broker that makes no topics on first use answers `unknown_topic`.
  StreamWriter use_topic(std::string_view name, const WriterOptions& options = {});
  /// Opens a writer on a topic that exists.
  StreamWriter open_topic(std::string_view name, const WriterOptions& options = {});

  /// Opens a writer whose commits cover all these topics at once, and creates those that are
  /// missing. It has no use for the flush triggers, and a commit may pass `buffer_bytes`.
  AtomicWriter open_atomic(const std::vector<std::string>& topics,
                           const WriterOptions& options = {});

  /// Writes one record, creates a missing topic, and returns once the record is committed. Threads
  /// share syncs. The producer counts as an open writer of the topic for as long as it lives.
  RecordPosition publish(std::string_view topic, std::optional<std::string_view> key,
                         std::string_view value);
  /// The same for several. They may be committed in parts, but if one is invalid, none is written.
  /// It throws PartialWrite if it fails after any was taken.
  std::vector<RecordPosition> publish_all(std::string_view topic, std::span<const Record> records);
  /// One record, without the wait. The record is committed within 10 ms, in the order of the calls.
  [[nodiscard]] std::future<RecordPosition> publish_async(std::string_view topic,
                                                          const Record& record);

  /// Ends publishing, as the destructor would, but throws timed_out after `timeout`. The writers
  /// that it has opened stay open.
  void close(std::chrono::nanoseconds timeout = no_timeout);

 private:
  friend std::shared_ptr<Client> client_of(const Producer& producer);

  static StreamWriter open_writer(const std::shared_ptr<Client>& client, KnownTopic topic,
                                  const WriterOptions& options);

  std::shared_ptr<Client> client_;
  std::shared_ptr<producer::Publisher> publisher_;
};

}  // namespace runnel
