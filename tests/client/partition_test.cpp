#include <thread>

#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

using Partitions = StreamTest;

TEST(Partitioners, AgreeWithKafkaAndWithJava) {
  // From kafka-clients 4.0.0 (BuiltInPartitioner.partitionForKey) and OpenJDK 17, for 4093
  // partitions.
  const std::vector<std::tuple<std::string, std::uint32_t, std::uint32_t>> expected{
      {"", 3596, 0},        {"a", 2773, 97},
      {"ab", 3928, 3105},   {"abc", 3808, 2215},
      {"abcd", 3246, 3277}, {"user-12345", 2669, 2191},
      {"été", 2336, 2627},  {"温度", 25, 2094},
      {"😀!", 784, 3191},   {"polygenelubricants", 853, 1152},
  };
  for (const auto& [key, kafka, java] : expected) {
    EXPECT_EQ(murmur2_partition(key, 4093), kafka) << key;
    EXPECT_EQ(java_hashcode_partition(key, 4093), java) << key;
  }
  EXPECT_TRUE(fails_with(
      ErrorCode::invalid_argument, [] { java_hashcode_partition("\xff", 2); }, "not UTF-8"));
}

TEST_F(Partitions, WriterLearnsWhereEachRecordWent) {
  StreamWriter out = writer({.partitions = 7, .flush_bytes = 4_KiB});
  std::map<std::string, std::future<RecordPosition>> promised;
  for (const std::string& key : numbered(0, 2000))
    promised[key] = out.write_tracked({.key = key, .value = key});
  promised["named"] = out.write_tracked({.key = "any", .value = "named", .partition = 5});
  out.close();

  StreamReader in = reader();
  while (in.has_more_records()) {
    const RecordView record = in.read_record();
    EXPECT_EQ(record.partition, record.value == "named" ? 5 : murmur2_partition(record.value, 7));
    EXPECT_EQ(promised.extract(std::string{record.value}).mapped().get(),
              (RecordPosition{record.partition, record.offset}));
  }
  EXPECT_THAT(promised, IsEmpty());
}

TEST_F(Partitions, CallersOwnFunctionIsUsedAndChecked) {
  StreamWriter out =
      writer({.partitions = 3, .partitioner = [](std::string_view key, std::uint32_t) {
                return static_cast<std::uint32_t>(key.size());
              }});
  EXPECT_EQ(out.write_tracked({.key = "ab"}).get().partition, 2);
  EXPECT_TRUE(fails_with(
      ErrorCode::out_of_range, [&] { out.write_record({.key = "abc"}); }, "no partition 3"));
  EXPECT_TRUE(fails_with(
      ErrorCode::out_of_range, [&] { out.write_record({.partition = 9}); }, "no partition 9"));
  EXPECT_TRUE(fails_with(
      ErrorCode::conflict, [&] { std::ignore = writer({.partitions = 4}); },
      "partition count of 3, not 4"));
}

TEST_F(Partitions, RecordsWithNoKeySpreadEvenlyInLargeBatches) {
  store(Strings(80'000, std::string(100, 'x')), {.partitions = 8, .flush_interval = 1h});
  for (const PartitionInfo& partition : admin().describe_topic("t").partitions)
    EXPECT_NEAR(static_cast<double>(partition.end_offset), 10'000, 200);
  std::size_t batches = 0;
  for (StreamReader in = reader(); !in.ended();)
    batches += in.poll(patience, SIZE_MAX).batches().size();
  EXPECT_LT(batches, 80);

  StreamWriter slow = writer({.partitions = 4}, "slow");
  for (int count = 0; count < 8; ++count) {
    slow.write_record("x");
    slow.commit();
  }
  for (const PartitionInfo& partition : admin().describe_topic("slow").partitions)
    EXPECT_EQ(partition.end_offset, 2);
}

TEST_F(Partitions, PublishWorksFromManyThreadsAndOverManyTopics) {
  Producer producer{address};
  {
    std::vector<std::jthread> threads;
    for (const std::string& name : numbered(0, 8, "")) {
      threads.emplace_back([&producer, name] {
        for (Offset count = 0; count < 40; ++count) {
          EXPECT_EQ(producer.publish("own/" + name, "key", "value").offset, count);
          producer.publish("shared", std::nullopt, name);
          EXPECT_EQ(
              producer.publish_async("many/" + name + "/" + std::to_string(count), {}).get().offset,
              0);
        }
      });
    }
  }
  EXPECT_EQ(stored("shared").size(), 320);
  EXPECT_EQ(admin().list_topics().size(), 329);
}

TEST_F(Partitions, PublishReachesTheNewPartitionsOfATopicThatWasMadeAgain) {
  Producer producer{address};
  producer.publish("events", std::nullopt, "old");
  admin().delete_topic("events");
  admin().create_topic("events", {.partitions = 2});
  EXPECT_EQ(producer.publish_async("events", {.value = "new", .partition = 1}).get().partition, 1);
  EXPECT_THROW(std::ignore = producer.publish_async("events", {.partition = 2}), Error);
}

TEST_F(Partitions, BusyOneStarvesNoOther) {
  StreamWriter out = writer({.partitions = 2, .flush_bytes = 64_KiB});
  for (int count = 0; count < 30'000; ++count)
    out.write_record({.value = std::string(1000, 'x'), .partition = 0});
  out.write_record({.value = "quiet", .partition = 1});
  out.close();

  StreamReader all = reader({.read_ahead_bytes = 256_KiB});
  std::size_t before = 0;
  while (all.read_record().partition == 0) ++before;
  EXPECT_LT(before, 3000);

  StreamReader one = reader({.read_ahead_bytes = 1});
  EXPECT_EQ(one.poll("t", 0, patience, 1).size(), 1);
  EXPECT_THAT(values_of(one.poll("t", 1, patience)), ElementsAre("quiet"));
  EXPECT_TRUE(fails_with(ErrorCode::out_of_range, [&] { one.poll("t", 2, 0s); }, "no partition 2"));
}

TEST_F(Partitions, SeekByOffsetAndByTime) {
  StreamWriter out = writer({.partitions = 2, .flush_bytes = 64});
  Timestamp middle;
  for (std::uint32_t number = 0; number < 1000; ++number) {
    if (number == 600) {
      out.commit();
      middle = std::chrono::system_clock::now() + 2ms;
      ASSERT_TRUE(eventually([&] { return std::chrono::system_clock::now() > middle + 2ms; }));
    }
    out.write_record(
        {.value = std::to_string(number), .timestamp = Timestamp{}, .partition = number % 2});
  }
  out.close();

  StreamReader in = reader();
  EXPECT_EQ(read_all(in).size(), 1000);
  in.seek("t", From::offset(498), 1);
  EXPECT_THAT(read_all(in), ElementsAre("997", "999"));
  in.seek("t", From::time(middle));
  EXPECT_THAT(read_all(in), testing::UnorderedElementsAreArray(numbered(600, 1000, "")));
  in.seek("t", From::time(middle + 24h));
  EXPECT_FALSE(in.has_more_records());
  EXPECT_TRUE(fails_with(
      ErrorCode::out_of_range, [&] { in.seek("t", From::offset(501), 0); }, "past the end"));
}

TEST_F(Partitions, PauseHoldsBackOneAndResumeLosesNothing) {
  StreamWriter out = writer({.partitions = 2});
  for (const std::string& value : numbered(0, 5, "p"))
    out.write_record({.value = value, .partition = 0});
  out.commit();
  StreamReader in = reader({});
  EXPECT_EQ(read_some(in, 2), numbered(0, 2, "p"));
  in.pause("t", 0);
  out.write_record({.value = "other", .partition = 1});
  out.close();
  EXPECT_EQ(in.read_record().value, "other");
  EXPECT_TRUE(in.poll(20ms).empty());
  in.resume("t");
  EXPECT_EQ(read_all(in), numbered(2, 5, "p"));
}

TEST_F(Partitions, TopicsComeAndGoWhileAReaderRuns) {
  store({"a0"}, {}, "a");
  store({"b0"}, {}, "b");
  StreamReader in = Consumer{address}.open_topics({}, {.group = "g", .until = Until::never});
  in.subscribe("a");
  EXPECT_EQ(in.read_record().value, "a0");
  in.subscribe("b");
  EXPECT_EQ(in.read_record().topic, "b");
  in.unsubscribe("a");
  store({"a1"}, {}, "a");
  store({"b1"}, {}, "b");
  EXPECT_EQ(in.read_record().value, "b1");
  EXPECT_TRUE(in.poll(20ms).empty());
  in.subscribe("a");
  EXPECT_EQ(in.read_record().value, "a1");
  EXPECT_TRUE(fails_with(ErrorCode::unknown_topic, [&] { in.subscribe("c"); }));
}

TEST_F(Partitions, Fault19_ReplayMeetsLiveWithNoGapOrRepeat) {
  StreamWriter out = writer({.partitions = 4, .flush_bytes = 512});
  const auto write = [&](std::size_t first, std::size_t end) {
    for (const std::string& key : numbered(first, end))
      out.write_record({.key = key, .value = key});
  };
  write(0, 20'000);
  const std::jthread live{[&] {
    write(20'000, 40'000);
    out.close();
  }};
  StreamReader in = reader({});
  std::vector<Offset> next(4);
  std::set<std::string> seen;
  while (in.has_more_records()) {
    const RecordView record = in.read_record();
    ASSERT_EQ(record.offset, next[record.partition]++);
    ASSERT_TRUE(seen.emplace(record.value).second);
  }
  EXPECT_EQ(seen.size(), 40'000);
}

}  // namespace
}  // namespace runnel::test
