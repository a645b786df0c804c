#pragma once

#include "producer/engine/atomic_committer.h"
#include "tests/sim/reader_actor.h"

namespace runnel::sim {

/// Does for an actor what AtomicWriter does, without blocking.
class AtomicSession {
 public:
  /// Runs once the commit is settled.
  using Settled = std::function<void(const Result<>&)>;

  /// `note` hears of every failure.
  AtomicSession(ClientProcess& process, std::size_t topics, std::function<void(const Error&)> note)
      : process_{process}, flushes_(topics), note_{std::move(note)} {}

  /// Call it once for each topic, in their order.
  void registered(const producer::WriterIdentity& identity);
  /// Whether fewer than `most` commits are unsettled. If an outcome is unknown, it asks again.
  bool ready(std::size_t most = 1);
  [[nodiscard]] bool committing() const { return !unsettled_.empty(); }
  void write(std::size_t topic, std::uint32_t partition, const Record& record);
  void commit(const GroupProgress& progress, Settled settled, std::vector<wire::TagT> tags = {});

 private:
  producer::AtomicCommitter::Done on_verdict();

  ClientProcess& process_;
  std::vector<producer::WriterIdentity> writers_;
  std::shared_ptr<producer::AtomicCommitter> engine_;
  std::shared_ptr<BufferPool> pool_ = std::make_shared<BufferPool>(0);
  std::vector<std::shared_ptr<producer::Flush>> flushes_;
  std::function<void(const Error&)> note_;
  std::deque<Settled> unsettled_;
  bool must_retry_ = false;
};

/// Commits records of its own to several topics at once, and carries on without those that are
/// deleted. It may have several commits under way, and gives some a bookmark that is out of date.
class AtomicActor final : public Actor {
 public:
  AtomicActor(World& home, const std::vector<History*>& topics);

  void write(std::uint64_t more) override { commits_left_ += (more + 3) / 4; }
  [[nodiscard]] bool idle() const override { return commits_left_ == 0 && !session_.committing(); }

 private:
  bool act() override;
  [[nodiscard]] bool expects(const Error& error) const override;
  void note(const Error& error) override;

  /// With its number as a writer of each.
  std::vector<std::pair<History*, std::size_t>> topics_;
  AtomicSession session_;
  const std::size_t most_under_way_ = one_in(2) ? 1 : 2 + below(5);
  std::uint64_t commits_left_ = 0;
  bool knows_of_deletion_ = false;
};

/// Copies each record of one topic to others, exactly once, keeping its partition.
class CopierActor final : public ReaderActor {
 public:
  static constexpr const char* group = "copiers";
  CopierActor(World& home, const History& input, std::vector<History*> outputs);

  void surprise() override {}

 private:
  bool act() override;
  [[nodiscard]] bool expects(const Error& error) const override;
  void note(const Error& error) override;
  void use(const RecordView& record) override;

  std::vector<History*> outputs_;
  AtomicSession session_;
};

}  // namespace runnel::sim
