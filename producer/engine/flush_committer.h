#pragma once

#include "producer/engine/appender.h"
#include "producer/engine/commit_doubt.h"
#include "producer/engine/topic_lease.h"
#include "producer/engine/write_buffer.h"

namespace runnel::producer {

/// One writer, from records to commits: it moves flushes from the write buffer to the appender, and
/// notifies the broker of each one that is stored. Only write_buffer() is for other threads.
class FlushCommitter final : public Connection::Observer {
 public:
  /// Call it on the loop. With no `pool`, it keeps spare memory of its own.
  static std::shared_ptr<FlushCommitter> start(EventLoop& loop, Connection& connection,
                                               WriterIdentity identity,
                                               const WriterOptions& options,
                                               std::shared_ptr<BufferPool> pool = nullptr);

  WriteBuffer& write_buffer() { return *write_buffer_; }
  [[nodiscard]] const WriterIdentity& identity() const { return identity_; }

  /// Runs `task` once, after the next commit or failure. It must not call this writer.
  void after_progress(Task task) { awaiting_progress_.push_back(std::move(task)); }
  /// Lets go of the segment's file, once all is committed.
  void finish(const Task& done);

  /// The topic has been altered.
  void follow(const TopicInfo& topic);

  void on_connected() override;
  void on_push(wire::Message& message) override;

 private:
  FlushCommitter(Connection& connection, WriterIdentity identity, const WriterOptions& options);

  void refresh();
  void advance();
  void commit_under_lease();
  void notify_stored();
  void report_commit(const Flush& flush, const std::vector<Offset>& first_offsets);
  void on_answer(Result<wire::CommittedT>& answer);
  void fail(const Error& error);
  void report_progress();

  Connection& connection_;
  const WriterIdentity identity_;
  const std::function<void(std::uint64_t)> on_commit_;
  std::weak_ptr<FlushCommitter> self_;
  std::unique_ptr<WriteBuffer> write_buffer_;
  std::shared_ptr<Appender> appender_;
  /// Only an exclusive writer has one.
  std::shared_ptr<TopicLease> lease_;
  /// How many of the oldest flushes are committed under it, and not answered yet.
  std::size_t leased_ = 0;
  /// One for each of the oldest flushes, which await the broker's answer.
  std::deque<Connection::RequestId> notified_;
  /// Grows with each refusal, which voids the notifications that were sent behind the refused one.
  std::uint64_t epoch_ = 0;
  CommitDoubt doubt_;
  std::uint64_t reported_ = 0;
  std::vector<Task> awaiting_progress_;
};

/// Throws invalid_argument for options that make no sense.
void check_options(const WriterOptions& options);

}  // namespace runnel::producer
