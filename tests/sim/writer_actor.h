#pragma once

#include "producer/engine/flush_committer.h"
#include "tests/sim/actor.h"

namespace runnel::sim {

/// Uses a writer as StreamWriter does.
class WriterActor final : public Actor {
 public:
  /// With `claims`, it builds its records in place, and takes its time over each.
  WriterActor(World& home, History& history, WriterOptions options, bool claims = false);

  void write(std::uint64_t more) override { goal_ += more; }
  /// Closes the writer, or drops it with its records, while the process lives on.
  void surprise() override;
  [[nodiscard]] bool idle() const override {
    return let_go_ || (committed_ == goal_ && (committer_ || world.has_exclusive_writers));
  }
  [[nodiscard]] std::uint64_t committed() const { return committed_; }

 private:
  bool act() override;
  [[nodiscard]] bool expects(const Error& error) const override;
  void note(const Error& error) override;
  [[nodiscard]] std::uint64_t written() const { return history_.written(id_); }
  void hear_of_commits(std::uint64_t records);
  bool write_one();
  bool write_many();
  void end_claim();
  void collect_positions();
  void close();

  History& history_;
  std::size_t id_;
  bool claims_;
  std::shared_ptr<producer::FlushCommitter> committer_;
  std::uint64_t goal_ = 0;
  std::uint64_t committed_ = 0;
  std::optional<std::span<char>> claim_;
  std::deque<std::pair<std::string, std::future<RecordPosition>>> tracked_;
  bool closing_ = false;
  bool let_go_ = false;
};

/// Writes bundles as the gateways do, with many under way. Some have a bookmark on one of their
/// records, and some of those bookmarks are out of date, so that their commits are refused.
class BundleActor final : public Actor {
 public:
  BundleActor(World& home, History& history, const WriterOptions& options);

  void write(std::uint64_t more) override { goal_ += more; }
  [[nodiscard]] bool idle() const override {
    return history_.written(id_) == goal_ && under_way_ == 0;
  }

 private:
  struct Bundle {
    std::uint64_t first = 0;
    std::size_t records = 0;
    /// The index of the record that has the bookmark.
    std::optional<std::size_t> marked;
    bool must_fail = false;
  };

  bool act() override;
  [[nodiscard]] bool expects(const Error& error) const override {
    return history_.doomed && comes_of_deletion(error);
  }
  void note(const Error& error) override;
  void write_bundle();
  void hear_of_commit(const Bundle& bundle, const std::vector<RecordPosition>& positions);
  void hear_of_failure(const Bundle& bundle, const Error& error);
  [[nodiscard]] std::string bookmark_of(const Bundle& bundle) const;

  History& history_;
  std::size_t id_;
  std::shared_ptr<producer::FlushCommitter> committer_;
  std::uint64_t goal_ = 0;
  /// A hasty one writes so many small bundles at once that they fill the pipeline.
  const bool is_hasty_ = one_in(3);
  std::size_t under_way_ = 0;
};

}  // namespace runnel::sim
