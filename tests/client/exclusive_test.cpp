#include <csignal>
#include <thread>

#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

class Exclusive : public StreamTest {
 protected:
  static void commit(StreamWriter& out, std::string_view value) {
    out.write_record(value);
    out.commit();
  }
};

TEST_F(Exclusive, KeepsEveryOtherWriterOutUntilItClosesAlsoAcrossARestart) {
  StreamWriter only = writer({.exclusive = true});
  commit(only, "first");
  restart_broker();
  const std::string cause = "topic 't' has an exclusive writer";
  EXPECT_TRUE(fails_with(ErrorCode::conflict, [&] { store({"plain"}); }, cause));
  EXPECT_TRUE(fails_with(ErrorCode::conflict, [&] { store({"x"}, {.exclusive = true}); }, cause));
  EXPECT_TRUE(
      fails_with(ErrorCode::conflict, [&] { Producer{address}.open_atomic({"t"}); }, cause));
  EXPECT_TRUE(complains(runnel({"produce", "t"}, "line\n"), 1, cause));
  commit(only, "second");
  only.close();
  store({"third"});
  EXPECT_THAT(stored(), ElementsAre("first", "second", "third"));
}

TEST_F(Exclusive, IsRefusedWhileTheTopicHasAnotherWriterOrIfItIsAtomic) {
  const StreamWriter plain = writer();
  EXPECT_TRUE(complains(runnel({"produce", "t", "--exclusive"}), 1, "has others (1)"));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument,
                         [&] { Producer{address}.open_atomic({"u"}, {.exclusive = true}); }));
}

TEST_F(Exclusive, TakeOverFencesEveryOtherWriter) {
  StreamWriter plain = writer({.flush_interval = 1h});
  AtomicWriter atomic = Producer{address}.open_atomic({"t"});
  commit(plain, "in time");
  plain.write_record("too late");
  atomic.write_record("t", "too late");
  StreamWriter first = writer({.take_over = true});
  EXPECT_TRUE(fails_with(ErrorCode::fenced, [&] { plain.commit(); }, "has taken over topic 't'"));
  EXPECT_TRUE(fails_with(ErrorCode::fenced, [&] { atomic.commit(); }));
  for (const std::string& value : numbered(0, 3)) commit(first, value);
  EXPECT_EQ(runnel({"produce", "t", "--take-over"}, "last\n").status, 0);
  EXPECT_TRUE(fails_with(ErrorCode::fenced, [&] { commit(first, "too late"); }));
  EXPECT_THAT(stored(), ElementsAre("in time", "record 0", "record 1", "record 2", "last"));
  EXPECT_EQ(admin().describe_topic("t").open_writers, 0);
}

TEST_F(Exclusive, StoppedWriterLosesTheTopicAfterASessionAndCommitsNothingWhenItWakes) {
  restart_broker({"--session-timeout", "1s"});
  Process old{command({"produce", "t", "--exclusive", "--print-acks"})};
  for (std::size_t count = 1; count <= 3; ++count) {
    old.feed("old\n");
    ASSERT_TRUE(eventually([&] { return last_ack(old) == count; }));
  }
  old.stop();
  old.feed("too late\n");
  ASSERT_TRUE(eventually([&] { return runnel({"produce", "t"}, "new\n").status == 0; }));
  old.resume();
  EXPECT_TRUE(complains(old.finish(), 1, "has taken over topic 't'"));
  EXPECT_THAT(stored(), ElementsAre("old", "old", "old", "new"));
}

// An exclusive writer with direct access commits by itself.
class Mandated : public Exclusive, public testing::WithParamInterface<Durability> {
 protected:
  StreamWriter mandate_holder(std::uint32_t partitions = 1) {
    return direct_writer({.partitions = partitions, .durability = GetParam(), .exclusive = true});
  }

  /// Commits until `also` holds with the broker stopped, and leaves it stopped.
  void commit_until_broker_is_needless(StreamWriter& out, const std::function<bool()>& also = {}) {
    ASSERT_TRUE(eventually([&] {
      broker->resume();
      commit(out, next_value());
      std::ignore = admin().describe_topic("t");
      broker->stop();
      out.write_record(next_value());
      return out.commit_for(200ms) && (!also || also());
    }));
  }
  const std::string& next_value() { return values.emplace_back(std::to_string(values.size())); }

  Strings values;
};
INSTANTIATE_TEST_SUITE_P(Exclusive, Mandated,
                         testing::Values(Durability::durable, Durability::buffered),
                         [](const auto& level) {
                           return level.param == Durability::durable ? "durable" : "buffered";
                         });

TEST_P(Mandated, RecordsReachSleepingAndSpinningReadersWhileTheBrokerIsStopped) {
  StreamWriter out = mandate_holder();
  for (const bool spin : {false, true}) {
    StreamReader in = Consumer{address, {.access = Access::direct}}.open_topic(
        "t", {.until = Until::never, .spin = spin});
    Strings read;
    commit_until_broker_is_needless(out, [&] {
      while (read.size() < values.size() && in.wait_for_record(200ms))
        read.emplace_back(in.read_record().value);
      return read == values;
    });
    auto awaited = std::async(std::launch::async, [&] { return values_of(in.poll(5s)); });
    EXPECT_EQ(awaited.wait_for(50ms), std::future_status::timeout);
    commit(out, next_value());
    EXPECT_THAT(awaited.get(), ElementsAre(values.back()));
    broker->resume();
    commit(out, next_value());
    EXPECT_THAT(read_some(in, 1), ElementsAre(values.back()));
  }
  out.close();
  EXPECT_EQ(stored(), values);
}

TEST_P(Mandated, CommitsThatAKilledBrokerNeverHeardOfKeepTheirOffsets) {
  StreamWriter out = mandate_holder(3);
  commit_until_broker_is_needless(out);
  std::map<std::string, RecordPosition> told;
  for (std::uint32_t count = 0; count < 10; ++count) {
    const std::string value = next_value();
    told[value] = out.write_tracked({.value = value, .partition = count % 3}).get();
  }
  broker->kill();
  EXPECT_EQ(run({program("runnel"), "backup", data(), scratch() / "copy"}).status, 0);
  start_broker();
  commit(out, next_value());
  out.close();
  std::size_t count = 0;
  for (StreamReader in = reader(); in.has_more_records(); ++count) {
    const RecordView record = in.read_record();
    const RecordPosition position{record.partition, record.offset};
    EXPECT_EQ(told.try_emplace(std::string{record.value}, position).first->second, position);
  }
  EXPECT_EQ(count, values.size());

  broker->kill();
  remove_all(data());
  rename(scratch() / "copy", data());
  start_broker();
  StreamReader restored = reader({.until = Until::current_end, .on_gap = [](const Gap&) {}});
  EXPECT_EQ(read_all(restored).size(), values.size() - 1);
}

TEST_P(Mandated, TakeOverKeepsWhatWasCommittedAndEndsTheMandate) {
  StreamWriter old = mandate_holder();
  commit_until_broker_is_needless(old);
  broker->resume();
  std::jthread committing{[&] {
    EXPECT_TRUE(fails_with(ErrorCode::fenced, [&] {
      while (true) commit(old, next_value());
    }));
  }};
  store({"new"}, {.take_over = true});
  committing.join();
  Strings all = stored();
  ASSERT_EQ(all.back(), "new");
  all.pop_back();
  EXPECT_GE(all.size(), old.committed_records());
  values.resize(all.size());
  EXPECT_EQ(all, values);
}

TEST_P(Mandated, WhatIsCommittedShowsAtOnceAndCanBeAcked) {
  StreamWriter out = mandate_holder();
  StreamReader member = reader({.group = "g", .until = Until::never, .ack_mode = AckMode::manual});
  Admin observer = admin();
  for (Offset end = 1; end <= 200; ++end) {
    commit(out, next_value());
    if (end % 2 == 0) {
      ASSERT_EQ(observer.describe_topic("t").partitions[0].end_offset, end);
    }
    ASSERT_THAT(read_some(member, 1), ElementsAre(values.back()));
    member.ack();
  }
  EXPECT_EQ(records_passed_by("g"), 200);
}

TEST_F(Exclusive, PublisherThatWasFencedGoesOnOnceTheTopicIsFree) {
  Producer producer{address};
  producer.publish("t", {}, "before");
  store({"exclusive"}, {.take_over = true});
  // Its answer comes after the news of the fence.
  producer.publish("other", {}, "");
  producer.publish("t", {}, "after");
  EXPECT_THAT(stored(), ElementsAre("before", "exclusive", "after"));
}

}  // namespace
}  // namespace runnel::test
