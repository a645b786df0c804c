#pragma once

#include <deque>

#include "consumer/outlet.h"
#include "producer/atomic_commit.h"
#include "producer/pipeline.h"
#include "tests/sim/history.h"
#include "tests/sim/machine.h"

// Applications, which drive the library's real engines through the calls that do not block.
namespace runnel::sim {

class Actor : public ClientProcess {
 public:
  explicit Actor(Machine& machine);
  /// Whether it has nothing left to do.
  [[nodiscard]] virtual bool idle() const { return true; }

  /// The errors that it has been given, and carried on after.
  std::vector<Error> errors;

 protected:
  /// Does a little work. Returns whether there may be more right away.
  virtual bool act() = 0;
  /// Exits, for a failure at start-up.
  void exit(const Error& error);
  void note(const Error& error);
  void register_writer(const KnownTopic& topic,
                       const std::function<void(const producer::Registration&)>& then);

 private:
  void turn();
  Machine& machine_;
};

class WriterActor final : public Actor {
 public:
  WriterActor(Machine& machine, History& history, WriterOptions options);

  void write(std::uint64_t more) { goal_ += more; }
  [[nodiscard]] bool idle() const override { return pipeline_ && committed_ == goal_; }
  [[nodiscard]] std::uint64_t committed() const { return committed_; }

 private:
  bool act() override;
  void write_one();
  void collect_positions();

  History& history_;
  std::size_t id_;
  std::shared_ptr<producer::Pipeline> pipeline_;
  std::uint64_t goal_ = 0;
  std::uint64_t written_ = 0;
  std::uint64_t committed_ = 0;
  std::deque<std::pair<std::string, std::future<RecordPosition>>> tracked_;
};

class ReaderActor : public Actor {
 public:
  ReaderActor(Machine& machine, History& history, ReaderOptions options);

  [[nodiscard]] bool ended() const { return subscribed_ && outlet->ended(); }
  [[nodiscard]] const consumer::Lanes& lanes() const { return outlet->feed().lanes(); }

  /// By partition.
  std::vector<std::vector<std::string>> values;
  std::vector<Gap> gaps;

 protected:
  bool act() override;
  /// Reads up to `most` records, and checks each one.
  std::size_t read(std::size_t most);
  virtual void use(const RecordView& record);

  std::shared_ptr<consumer::Outlet> outlet;

 private:
  void check_continues(std::uint32_t partition, Offset first, Offset end);

  History& history_;
  bool subscribed_ = false;
  std::map<std::uint32_t, Offset> next_;
  std::map<std::uint32_t, std::uint64_t> generations_;
};

/// Copies each record of one topic to two others, exactly once.
class CopierActor final : public ReaderActor {
 public:
  CopierActor(Machine& machine, History& input, const std::array<const History*, 2>& outputs);

 private:
  bool act() override;
  void use(const RecordView& record) override;
  void on_verdict(const producer::AtomicCommit::Verdict& verdict);

  std::vector<producer::Registration> writers_;
  std::shared_ptr<producer::AtomicCommit> commit_;
  std::shared_ptr<BufferPool> pool_ = std::make_shared<BufferPool>(0);
  std::vector<std::shared_ptr<producer::Flush>> flushes_;
  std::optional<GroupProgress> unsettled_;
  bool committing_ = false;
};

}  // namespace runnel::sim
