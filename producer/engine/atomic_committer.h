#pragma once

#include "producer/engine/atomic_batch.h"
#include "producer/engine/commit_pipeline.h"

namespace runnel::producer {

/// A pipeline for commits that the caller puts together, each of which gets a verdict. A commit
/// that has failed for certain is dropped, and those behind it go on.
class AtomicCommitter final : public CommitPipeline {
 public:
  struct Verdict {
    /// With Outcome::unknown, all commits wait until retry() is called.
    std::optional<Error> failure;

    [[nodiscard]] bool is_pending() const {
      return failure && failure->outcome() == Outcome::unknown;
    }
  };
  using Done = std::function<void(Verdict)>;

  static std::shared_ptr<AtomicCommitter> start(Connection& connection,
                                                std::vector<WriterIdentity> writers,
                                                std::optional<std::uint64_t> segment_bytes);
  AtomicCommitter(Connection& connection, std::vector<WriterIdentity> writers)
      : CommitPipeline{connection, std::move(writers)} {}

  /// `flushes` has a packed flush, or null, for each writer. At most
  /// wire::max_unanswered_flushes commits may be unsettled.
  void commit(const std::vector<std::shared_ptr<Flush>>& flushes, const GroupProgress& progress,
              Done done, std::vector<wire::TagT> tags = {});
  /// Finds out what became of the commit whose verdict was pending.
  void retry(Done done);

  /// Tells `batch` of the alterations since the last call. Any one thread may call it.
  void pass_on_alterations(AtomicBatch& batch);

 private:
  void on_progress() override;
  void on_committed(const Flush* first, const std::vector<Offset>& first_offsets) override;
  void on_failure(const Error& error) override;
  void on_altered(std::size_t topic, const TopicInfo& info) override;
  [[nodiscard]] Error with_topics(const Error& error) const;
  void settle_oldest(Verdict verdict);

  /// One for each unsettled commit. The first is empty while its verdict is pending.
  std::deque<Done> waiting_;

  std::mutex mutex_;
  std::atomic<bool> has_alterations_ = false;
  /// By the topic's index.
  std::map<std::size_t, TopicInfo> alterations_;
};

}  // namespace runnel::producer
