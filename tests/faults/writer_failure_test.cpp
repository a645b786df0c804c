// Writers and publishers whose broker or disk lets them down.
#include <csignal>
#include <fstream>

#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

class WriterFailure : public StreamTest {
 protected:
  void SetUp() override { start_broker({"--session-timeout", "1s"}); }
  [[nodiscard]] Producer impatient() const {
    return Producer{address, {.reconnect_timeout = 0ms, .access = Access::direct}};
  }
  [[nodiscard]] std::filesystem::path directory() const {
    return data() / "topics" / admin().describe_topic("t").id.to_string();
  }
};

TEST_F(WriterFailure, OneThatCannotCloseCountsAsLostWhileItsProducerLives) {
  Producer producer{address};
  {
    StreamWriter out = producer.create_topic("t", {.segment_bytes = 4_KiB});
    out.write_record("kept");
    out.commit();
    rename(directory(), scratch() / "aside");
    out.write_record(std::string(8_KiB, 'x'));
  }
  rename(scratch() / "aside", directory());
  ASSERT_TRUE(eventually([&] { return admin().describe_topic("t").open_writers == 0; }));
  StreamReader in = reader({.until = Until::writers_closed});
  EXPECT_THAT(read_all(in), ElementsAre("kept"));
  EXPECT_TRUE(in.writer_was_lost());
}

TEST_F(WriterFailure, ThoseThatAreDroppedWhileTheBrokerIsAwayAreLostOnItsReturn) {
  Producer producer = impatient();
  {
    StreamWriter plain = producer.create_topic("t");
    AtomicWriter atomic = producer.open_atomic({"t"});
    broker->kill();
    plain.write_record("lost");
    atomic.write_record("t", "lost");
    EXPECT_TRUE(fails_with(ErrorCode::broker_unavailable, [&] { atomic.commit(); }));
  }
  // Its answer, or the lack of one, comes after that of every earlier request.
  EXPECT_TRUE(fails_with(ErrorCode::broker_unavailable, [&] { producer.open_topic("t"); }));
  start_broker({"--session-timeout", "1s"});
  producer.publish("other", {}, "so that it connects");
  EXPECT_TRUE(eventually([&] { return admin().describe_topic("t").open_writers == 0; }));
}

TEST_F(WriterFailure, PublishAllSaysHowManyRecordsItTook) {
  Producer producer = impatient();
  producer.publish("t", {}, "first");
  broker->stop();
  const std::string value(1_MiB, 'x');
  const std::vector<Record> records(40, {.value = value});
  std::size_t taken = 0;
  try {
    producer.publish_all("t", records);
  } catch (const PartialWrite& error) {
    EXPECT_EQ(error.outcome(), Outcome::unknown);
    taken = error.taken();
  }
  EXPECT_THAT(taken, testing::AllOf(testing::Gt(0), testing::Lt(records.size())));
  broker->resume();
  EXPECT_EQ(producer.publish("t", {}, "last").offset, 1 + taken);
}

TEST_F(WriterFailure, TopicThatIsSlowToOpenBlocksNoOtherPublisher) {
  restart_broker();
  Producer producer{address};
  producer.publish("open", {}, "first");
  broker->stop();
  std::atomic<pid_t> opener = 0;
  auto opening = std::async(std::launch::async, [&] {
    opener = ::gettid();
    producer.publish("new", {}, "value");
  });
  ASSERT_TRUE(eventually([&] {
    return opener != 0 &&
           read_file(fmt::format("/proc/self/task/{}/stat", opener.load())).find(") S ") !=
               std::string::npos;
  }));
  auto other = std::async(std::launch::async, [&] { return producer.publish_async("open", {}); });
  EXPECT_EQ(other.wait_for(5s), std::future_status::ready);
  broker->resume();
  EXPECT_EQ(other.get().get().offset, 1);
  opening.get();
}

using Claims = StreamTest;

TEST_F(Claims, HeldAcrossFlushesHaveTheTimeOfTheirPublishing) {
  StreamWriter out = writer();
  std::vector<Timestamp> published;
  for (std::uint64_t number = 0; number < 50; ++number) {
    Claim claim = out.claim(64_KiB);
    ASSERT_TRUE(eventually([&] { return out.committed_records() == number; }));
    std::ranges::fill(claim.value(), static_cast<char>('A' + number));
    published.emplace_back(std::chrono::system_clock::now());
    claim.publish();
  }
  out.close();
  StreamReader in = reader();
  for (std::size_t number = 0; number < published.size(); ++number) {
    const RecordView record = in.read_record();
    EXPECT_TRUE(record.value == std::string(64_KiB, static_cast<char>('A' + number)));
    EXPECT_GE(record.timestamp, published[number]);
  }
}

TEST_F(Claims, HeldAcrossFlushesDoNotPileUpInMemory) {
  StreamWriter out =
      writer({.durability = Durability::buffered, .flush_bytes = 8_MiB, .flush_interval = 1ms});
  const auto resident_bytes = [] {
    std::uint64_t pages = 0;
    std::ifstream{"/proc/self/statm"} >> pages >> pages;
    return pages * ::getpagesize();
  };
  const std::uint64_t before = resident_bytes();
  for (std::uint64_t number = 0; number < 100; ++number) {
    Claim claim = out.claim(1_MiB);
    out.commit();
    std::ranges::fill(claim.value(), 'x');
    claim.publish();
  }
  EXPECT_LT(resident_bytes(), before + 60_MiB);
}

}  // namespace
}  // namespace runnel::test
