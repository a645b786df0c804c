#include <csignal>
#include <thread>

#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

using Writer = StreamTest;

class EachDurability : public StreamTest, public testing::WithParamInterface<Durability> {};
INSTANTIATE_TEST_SUITE_P(Writer, EachDurability,
                         testing::Values(Durability::durable, Durability::buffered),
                         [](const auto& level) {
                           return level.param == Durability::durable ? "durable" : "buffered";
                         });

TEST_P(EachDurability, RoundTripAcrossManyRolls) {
  const Strings values = numbered(0, 40'000);
  StreamWriter out = writer({.durability = GetParam(), .segment_bytes = 16_KiB});
  StreamReader live = reader({});
  write_all(out, values);
  out.close();
  EXPECT_EQ(read_all(live), values);
  EXPECT_EQ(stored(), values);
  EXPECT_GT(segment_files().size(), 50);
  for (const auto& file : segment_files()) EXPECT_LE(file_size(file), 16_KiB);
}

TEST_P(EachDurability, ThreadsShareAWriterAndKeepTheirOrder) {
  StreamWriter out =
      writer({.durability = GetParam(), .flush_bytes = 2_KiB, .buffer_bytes = 8_KiB});
  {
    std::vector<std::jthread> threads;
    for (const std::string name : {"a", "b", "c", "d"}) {
      threads.emplace_back([&out, name] {
        for (const std::string& value : numbered(0, 2000, name)) {
          if (value.ends_with("00")) out.commit();
          if (name != "d") {
            out.write_record(value);
            continue;
          }
          Claim claim = out.claim(value.size());
          std::ranges::copy(value, claim.value().begin());
          claim.publish();
        }
      });
    }
  }
  out.close();
  std::map<std::string, Strings> by_thread;
  for (const std::string& value : stored()) by_thread[value.substr(0, 1)].push_back(value);
  for (const std::string name : {"a", "b", "c", "d"})
    EXPECT_EQ(by_thread[name], numbered(0, 2000, name));
}

TEST_F(Writer, ThreadThatWritesAloneLosesNothingToOthersThatCutIn) {
  StreamWriter out = writer({.flush_interval = 1ms});
  const Strings own = numbered(0, 300'000, "a");
  Strings others;
  {
    std::atomic<bool> done = false;
    const std::jthread owner{[&] {
      write_all(out, own);
      done = true;
    }};
    while (!done) {
      out.write_record(others.emplace_back(fmt::format("b{}", others.size())));
      others.size() % 2 == 0 ? out.commit() : std::this_thread::sleep_for(100us);
    }
  }
  out.close();
  EXPECT_EQ(out.committed_records(), own.size() + others.size());
  std::map<char, Strings> by_thread;
  for (const std::string& value : stored()) by_thread[value[0]].push_back(value);
  EXPECT_TRUE(by_thread['a'] == own);
  EXPECT_EQ(by_thread['b'], others);
}

TEST_F(Writer, RecordsOfAThreadThatWroteAloneAreFlushedAfterItEnds) {
  StreamWriter out = writer();
  std::jthread{[&] { write_all(out, numbered(0, 1000)); }}.join();
  EXPECT_TRUE(eventually([&] { return out.committed_records() == 1000; }));
}

TEST_F(Writer, WritesManyAtOnceUpToABadOne) {
  StreamWriter out = writer({.flush_bytes = 2_KiB, .buffer_bytes = 4_KiB});
  const Strings values = numbered(0, 1000);
  std::vector<Record> records;
  for (const std::string& value : values) records.push_back({.value = value});
  records[700].partition = 1;
  try {
    out.write_records(records);
    ADD_FAILURE() << "the topic has no such partition";
  } catch (const PartialWrite& partial) {
    EXPECT_EQ(partial.taken(), 700);
    EXPECT_EQ(partial.cause().code(), partial.code());
  }
  out.write_records(std::span{records}.subspan(701));
  out.close();
  Strings expected = values;
  expected.erase(expected.begin() + 700);
  EXPECT_EQ(stored(), expected);
}

TEST_F(Writer, TryOfManyTakesWhatFits) {
  StreamWriter out = direct_writer({.buffer_bytes = 1120});
  const std::string value(100, 'x');
  broker->stop();
  EXPECT_EQ(out.try_write_records(std::vector<Record>(25, {.value = value})), 10);
  broker->resume();
  out.close();
  EXPECT_EQ(stored(), Strings(10, value));
}

TEST_F(Writer, NotifiesAfterSoManyBytes) {
  StreamWriter out = writer({.flush_bytes = 1120, .flush_interval = 1h});
  StreamReader in = reader({.until = Until::never});
  write_all(out, Strings(25, std::string(100, 'x')));
  EXPECT_EQ(read_some(in, 20).size(), 20);
  EXPECT_TRUE(eventually([&] { return out.committed_records() == 20; }));
  EXPECT_EQ(admin().describe_topic("t").partitions[0].end_offset, 20);
}

TEST_F(Writer, NotifiesAfterSoLongWhileTheApplicationIsIdle) {
  StreamWriter out = writer({.flush_interval = 20ms});
  StreamReader in = reader({.until = Until::never});
  for (const std::string value : {"first", "second"}) {
    out.write_record(value);
    const Records records = in.poll(patience);
    ASSERT_EQ(records.size(), 1);
    EXPECT_EQ((*records.begin()).value, value);
  }
}

TEST_F(Writer, NotifiesOnCommitAndNotBefore) {
  StreamWriter out = writer({.flush_interval = 1h});
  out.write_record("held");
  EXPECT_THAT(stored(), IsEmpty());
  out.commit();
  EXPECT_THAT(stored(), ElementsAre("held"));
}

TEST_F(Writer, CommitThatTimesOutStaysPending) {
  StreamWriter out = writer({.flush_interval = 1h});
  broker->stop();
  out.write_record("once");
  const auto pending = out.commit_async();
  EXPECT_FALSE(out.commit_for(20ms));
  EXPECT_EQ(pending.wait_for(0s), std::future_status::timeout);
  broker->resume();
  out.commit();
  pending.get();
  EXPECT_THAT(stored(), ElementsAre("once"));
}

TEST_F(Writer, FullBufferRefusesATryAndMakesAWriteWait) {
  StreamWriter out = writer({.flush_bytes = 16_KiB, .flush_interval = 1h, .buffer_bytes = 64_KiB});
  broker->stop();
  const std::string value(1016, 'x');
  std::size_t taken = 0;
  while (taken < 1000 && out.try_write_record(value)) ++taken;
  EXPECT_EQ(taken, 64);
  EXPECT_FALSE(out.try_claim(value.size()));
  auto waiting = std::async(std::launch::async, [&] { out.write_record(value); });
  EXPECT_EQ(waiting.wait_for(20ms), std::future_status::timeout);
  broker->resume();
  waiting.get();
  out.close();
  EXPECT_EQ(stored().size(), taken + 1);
}

TEST_F(Writer, DroppedClaimWritesNothing) {
  StreamWriter out = writer();
  out.write_record("before");
  {
    const Claim dropped = out.claim(100);
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, [&] { out.write_record("x"); }, "claim"));
  }
  Claim kept = out.claim(4, {.key = "k"});
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(kept.value().data()) % 8, 0);
  std::ranges::copy(std::string_view{"kept"}, kept.value().begin());
  kept.publish();
  out.close();
  EXPECT_THAT(stored(), ElementsAre("before", "kept"));
}

TEST_F(Writer, OpenClaimHoldsBackNoEarlierRecord) {
  StreamWriter out = writer({.partitions = 2, .flush_interval = 50ms});
  for (const std::uint32_t partition : {0, 1}) {
    out.write_record({.value = "earlier", .partition = 0});
    Claim claim = out.claim(1, {.partition = 0});
    claim.value()[0] = 'c';
    EXPECT_TRUE(eventually([&] { return out.committed_records() == 1 + 3 * partition; }));
    claim.publish();
    out.write_record({.value = "later", .partition = partition});
  }
  out.close();
  EXPECT_THAT(stored(),
              testing::UnorderedElementsAre("earlier", "c", "later", "earlier", "c", "later"));
}

TEST_F(Writer, Fault14_RecordsAroundEveryLimitAreReadBackAndTooLargeIsRefused) {
  StreamWriter out = writer({.flush_bytes = 4_KiB, .segment_bytes = 64_KiB});
  Strings values;
  for (const std::size_t size :
       {0_KiB, 4_KiB - 9, 4_KiB - 8, 4_KiB, 64_KiB - 392, 64_KiB, 64_KiB + 1, 64_MiB}) {
    values.emplace_back(size, static_cast<char>('a' + values.size()));
  }
  write_all(out, values);
  EXPECT_TRUE(fails_with(
      ErrorCode::record_too_large, [&] { out.write_record({.key = "k", .value = values.back()}); },
      "64 MiB"));
  EXPECT_TRUE(fails_with(ErrorCode::record_too_large, [&] { std::ignore = out.claim(SIZE_MAX); }));
  out.write_record(values.emplace_back("still usable"));
  out.close();
  EXPECT_TRUE(stored() == values);
}

TEST_F(Writer, Fault10_RecordsOutliveTheThreadThatWroteThemAndTheWriterItself) {
  std::jthread{[&] {
    StreamWriter out = writer({.flush_bytes = 1_KiB, .flush_interval = 1h});
    std::jthread{[&] { write_all(out, numbered(0, 5000)); }}.join();
  }}.join();
  EXPECT_EQ(stored(), numbered(0, 5000));
}

TEST_F(Writer, GivesUpAloudAndCanTryAgain) {
  StreamWriter out = Producer{address, {.reconnect_timeout = 100ms}}.create_topic("t");
  broker->kill();
  out.write_record("patient");
  try {
    out.commit();
    FAIL() << "there is no broker";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::broker_unavailable);
    EXPECT_EQ(error.outcome(), Outcome::unknown);
    EXPECT_THAT(error.what(), HasSubstr("gave up reconnecting after 100 ms"));
  }
  start_broker();
  out.close();
  EXPECT_THAT(stored(), ElementsAre("patient"));
}

TEST_F(Writer, FailureInTheBackgroundFailsTheNextCall) {
  StreamWriter out = writer({.flush_bytes = 1});
  admin().delete_topic("t");
  EXPECT_TRUE(fails_with(
      ErrorCode::topic_deleted,
      [&] {
        while (true) out.write_record("into the void");
      },
      "topic 't' was deleted"));
}

TEST_F(Writer, RefusesWhatMakesNoSense) {
  Producer producer{address};
  StreamWriter out = producer.create_topic("t");
  EXPECT_TRUE(
      fails_with(ErrorCode::unknown_topic, [&] { producer.open_topic("missing"); }, "'missing'"));
  EXPECT_TRUE(fails_with(
      ErrorCode::conflict,
      [&] { producer.create_topic("t", {.durability = Durability::buffered}); }, "durable"));
  EXPECT_TRUE(fails_with(
      ErrorCode::invalid_argument, [&] { producer.create_topic("u", {.flush_bytes = 0}); },
      "flush size"));
  out.close();
  EXPECT_TRUE(fails_with(ErrorCode::closed, [&] { out.write_record("late"); }));
  EXPECT_EQ(admin().list_topics().size(), 1);
}

}  // namespace
}  // namespace runnel::test
