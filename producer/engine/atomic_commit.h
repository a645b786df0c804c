#pragma once

#include <runnel/group.h>

#include "producer/engine/appender.h"
#include "producer/engine/atomic_batch.h"
#include "producer/engine/commit_doubt.h"

namespace runnel::producer {

/// Takes one flush for each of several writers to disk, then commits them with one message. It
/// runs on the I/O thread.
class AtomicCommit final : public Connection::Observer,
                           public std::enable_shared_from_this<AtomicCommit> {
 public:
  struct Verdict {
    MaybeError failure;
    /// The broker may have taken it, and retry() can find out.
    bool pending = false;
    /// Of each batch that was committed, by writer and then by partition.
    std::vector<Offset> first_offsets{};
  };
  using Done = std::function<void(Verdict)>;

  static std::shared_ptr<AtomicCommit> start(Connection& connection,
                                             std::vector<WriterIdentity> writers,
                                             std::optional<std::uint64_t> segment_bytes);

  /// `flushes` has a packed flush, or null, for each writer.
  void commit(const std::vector<std::shared_ptr<Flush>>& flushes, const GroupProgress& progress,
              Done done, std::vector<wire::TagT> tags = {});
  void retry(Done done);
  /// Lets go of one writer's file.
  void finish(std::size_t writer, const Task& done) {
    appenders_.at(writer)->write_closing_mark(done);
  }

  /// Tells `batch` of the alterations since the last call. Any one thread may call it.
  void pass_on_alterations(AtomicBatch& batch);

  void on_connected() override;
  void on_push(wire::Message& message) override;

 private:
  AtomicCommit(Connection& connection, std::vector<WriterIdentity> writers)
      : connection_{connection}, writers_{std::move(writers)} {}

  void refresh();
  void follow(const KnownTopic& topic);
  void advance();
  void on_answer(Result<wire::CommittedT>& answer);
  [[nodiscard]] Error with_topics(const Error& error) const;
  void drop(const Error& error);

  Connection& connection_;
  const std::vector<WriterIdentity> writers_;
  std::vector<std::shared_ptr<Appender>> appenders_;
  std::string group_;
  std::vector<wire::Move> moves_;
  std::vector<wire::TagT> tags_;
  Done done_;
  bool awaiting_answer_ = false;
  CommitDoubt doubt_;

  std::mutex mutex_;
  std::atomic<bool> has_alterations_ = false;
  /// By the writer's index.
  std::map<std::size_t, TopicInfo> alterations_;
};

}  // namespace runnel::producer
