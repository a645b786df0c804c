#pragma once

#include "producer/engine/commit_pipeline.h"
#include "producer/engine/write_buffer.h"

namespace runnel::producer {

/// A pipeline for one topic that commits each flush of a write buffer. Only write_buffer() is for
/// other threads than the loop's.
class FlushCommitter final : public CommitPipeline {
 public:
  /// Where the records of a bundle were committed. It is valid only during its callback.
  struct BundlePositions {
    const FlushPositions* flush;
    std::uint64_t first;
    RecordPosition operator[](std::size_t record) const { return (*flush)[first + record]; }
  };
  using BundleDone = std::function<void(Result<BundlePositions>)>;

  /// Call it on the loop. With no `pool`, the writer keeps spare memory of its own.
  static std::shared_ptr<FlushCommitter> start(Connection& connection, WriterIdentity identity,
                                               const WriterOptions& options,
                                               std::shared_ptr<BufferPool> pool = nullptr);
  FlushCommitter(Connection& connection, WriterIdentity identity, const WriterOptions& options)
      : CommitPipeline{connection, {std::move(identity)}}, on_commit_{options.on_commit} {}

  WriteBuffer& write_buffer() { return *write_buffer_; }
  [[nodiscard]] const WriterIdentity& identity() const { return writers()[0]; }

  /// Writes a bundle as WriteBuffer::write_bundle() does, and calls `done` later.
  ///
  /// If the broker refuses a commit for a checked tag, its bundles fail with `conflict`, and the
  /// writer goes on. Any other failure ends the writer, so no bundle is ever tried a second time.
  template <class ForEach>
  void write_bundle(const ForEach& for_each, std::size_t bytes, std::vector<RecordTag> tags,
                    BundleDone done) {
    const std::uint64_t first = write_buffer_->write_bundle(for_each, bytes, std::move(tags));
    bundles_.push_back({first, std::move(done)});
  }

  /// Runs `task` once, after the next commit or failure. The task must not call this writer.
  void after_progress(Task task) { awaiting_progress_.push_back(std::move(task)); }
  /// Runs `task` once the writer has failed for good, under the same rule.
  void after_death(Task task) { awaiting_death_ = std::move(task); }
  /// Fails all that is uncommitted. If that is `fatal`, every later call fails too.
  void fail(const Error& error, bool fatal);
  void finish(const Task& done) override;

 private:
  struct AwaitedBundle {
    /// The number of its first record among all that this writer has taken.
    std::uint64_t first = 0;
    BundleDone done;
  };

  void on_progress() override;
  void on_answered(const Flush& flush) override;
  void on_committed(const Flush* flush, const std::vector<Offset>& first_offsets) override;
  void on_failure(const Error& error) override;
  void on_altered(std::size_t topic, const TopicInfo& info) override;

  /// Removes the oldest bundle, if the commit of its records has been settled.
  std::optional<AwaitedBundle> take_settled_bundle();
  void report_progress();
  std::weak_ptr<FlushCommitter> weak_self();

  const std::function<void(std::uint64_t)> on_commit_;
  std::unique_ptr<WriteBuffer> write_buffer_;
  /// How many records have been committed, or dropped because of a checked tag.
  std::uint64_t settled_ = 0;
  std::deque<AwaitedBundle> bundles_;
  std::vector<Task> awaiting_progress_;
  Task awaiting_death_;
};

/// Throws invalid_argument for options that make no sense.
void check_options(const WriterOptions& options);

}  // namespace runnel::producer
