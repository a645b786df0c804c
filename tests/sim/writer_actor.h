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

}  // namespace runnel::sim
