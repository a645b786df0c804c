#pragma once

#include "async/shared_reads.h"
#include "consumer/engine/discovery.h"
#include "consumer/engine/record_cursor.h"
#include "tests/sim/actor.h"

namespace runnel::sim {

/// Uses a reader as StreamReader does, and checks each record.
class ReaderActor : public Actor {
 public:
  ReaderActor(World& home, const History& topic, ReaderOptions options);
  ReaderActor(World& home, AsAdministrator, const History& topic, ReaderOptions options);
  ReaderActor(World& home, const std::string& pattern, ReaderOptions options);

  /// Seeks, pauses or closes.
  void surprise() override;
  /// Whether it has read all of the topic that it should, up to `state`'s ends.
  [[nodiscard]] bool has_caught_up(const TopicInfo& stored) const;
  [[nodiscard]] bool ended() const { return subscribed_ && cursor->ended(); }
  [[nodiscard]] const consumer::PartitionStates& states() const {
    return cursor->fetcher().states();
  }

  /// Of a reader with one topic.
  ValuesByPlace values;
  /// Of the records that are dead letters: the items that they stand for.
  std::map<Place, Offset> ids;
  std::uint64_t batch_bytes = 0;
  std::vector<Gap> gaps;

 protected:
  bool act() override;
  [[nodiscard]] bool expects(const Error& error) const override;
  void note(const Error& error) override;
  /// Reads up to `most` records.
  std::size_t read(std::size_t most);
  virtual void use(const RecordView& record);
  void note_positions();
  /// The next record of each partition may be any.
  void forget_places() { next_.clear(); }

  std::shared_ptr<consumer::RecordCursor> cursor;

 private:
  void start(ReaderOptions options);
  [[nodiscard]] const ReaderOptions& options() const { return cursor->fetcher().options(); }
  consumer::Fetcher::Done when_subscribed();
  void on_assignment(const AssignmentChange& change);
  void on_gap(const Gap& gap);
  void was_given(const std::shared_ptr<consumer::PartitionState>& state, Offset first, Offset end);
  void ack();
  void seek(const consumer::PartitionState& state);

  const History* topic_ = nullptr;
  std::string pattern_;
  std::shared_ptr<consumer::Discovery> discovery_;
  std::set<Uuid> announced_;
  bool subscribed_ = false;
  bool busy_ = false;
  std::map<std::shared_ptr<consumer::PartitionState>, Offset> next_;
};

/// Reads at offsets that others have seen, as the gateways do. It locates stretches of several
/// partitions at once, and may take so long to read them that their bytes have moved.
class SamplerActor final : public Actor {
 public:
  SamplerActor(World& home, History& topic) : Actor{home}, topic_{topic} {}

 private:
  struct Sample {
    async::Stretch wanted;
    std::shared_ptr<const async::Fetched> fetched;
  };

  bool act() override;
  [[nodiscard]] bool expects(const Error& error) const override {
    return topic_.doomed && comes_of_deletion(error);
  }
  [[nodiscard]] std::vector<async::Stretch> some_stretches() const;
  Async<> sample(std::vector<async::Stretch> stretches);
  void check(const Sample& sample);

  History& topic_;
  async::MemoryBudget memory_{384_MiB};
  async::SharedReads reads_{connection, memory_};
  std::vector<Sample> samples_;
  bool busy_ = false;
  async::TaskGroup tasks_{*this};
};

/// Reads a whole topic with a new reader, and returns that reader once it has ended or failed.
std::unique_ptr<ReaderActor> read_to_the_end(World& world, const History& topic,
                                             ReaderOptions options = {});

}  // namespace runnel::sim
