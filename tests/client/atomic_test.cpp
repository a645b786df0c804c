#include <csignal>
#include <random>
#include <thread>

#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

class Atomic : public StreamTest {
 protected:
  [[nodiscard]] StreamReader member() const {
    return reader({.group = "g", .until = Until::never, .ack_mode = AckMode::manual});
  }
  [[nodiscard]] Offset position() const {
    return admin().describe_group("g").partitions[0].position;
  }
};

TEST_F(Atomic, NothingShowsBeforeTheCommitAndAllOfItAfter) {
  store(numbered(0, 3));
  StreamReader in = member();
  AtomicWriter out =
      Producer{address}.open_atomic({"a", "b"}, {.flush_bytes = 1, .flush_interval = 0ms});
  for (const std::string& value : read_some(in, 2)) {
    out.write_record("a", value);
    out.write_record("b", value);
  }
  EXPECT_THAT(stored("a"), IsEmpty());
  EXPECT_EQ(position(), 0);
  out.commit(in.progress());
  EXPECT_EQ(stored("a"), numbered(0, 2));
  EXPECT_EQ(stored("b"), numbered(0, 2));
  EXPECT_EQ(position(), 2);

  out.write_record("a", in.read_record().value);
  out.abort();
  in.rewind();
  EXPECT_EQ(in.read_record().value, "record 2");
  out.commit(in.progress());
  EXPECT_EQ(stored("a").size(), 2);
  EXPECT_EQ(position(), 3);
}

TEST_F(Atomic, RefusedCommitLeavesNoTraceAndRewindsTheReader) {
  store(numbered(0, 3));
  StreamReader in = member();
  AtomicWriter out = Producer{address}.open_atomic({"a", "b"});
  out.write_record("a", in.read_record().value);
  out.write_record("b", "doomed");
  admin().delete_topic("b");
  EXPECT_TRUE(fails_with(ErrorCode::topic_deleted, [&] { out.commit(in.progress()); }, "'b'"));
  EXPECT_THAT(stored("a"), IsEmpty());
  EXPECT_EQ(position(), 0);

  out.write_record("a", in.read_record().value);
  const GroupProgress progress = in.progress();
  out.commit(progress);
  out.write_record("a", "a second result of the same input");
  EXPECT_TRUE(fails_with(ErrorCode::conflict, [&] { out.commit(progress); }, "is at offset 1"));
  EXPECT_THAT(stored("a"), ElementsAre("record 0"));
}

TEST_F(Atomic, UnknownOutcomeIsSettledByCommittingAgain) {
  restart_broker({"--session-timeout", "2s"});
  AtomicWriter out =
      Producer{address, {.reconnect_timeout = 0ms, .access = Access::direct}}.open_atomic({"a"});
  out.write_record("a", "first");
  out.commit();
  broker->stop();
  out.write_record("a", "second");
  EXPECT_TRUE(fails_with(ErrorCode::broker_unavailable, [&] { out.commit(); }));
  EXPECT_TRUE(fails_with(
      ErrorCode::invalid_argument, [&] { out.write_record("a", "too soon"); }, "unknown"));
  broker->resume();
  out.commit();
  EXPECT_THAT(stored("a"), ElementsAre("first", "second"));
}

TEST_F(Atomic, RefusesWhatItCannotPromise) {
  admin().create_topic("loose", {.durability = Durability::buffered});
  Producer producer{address};
  EXPECT_TRUE(
      fails_with(ErrorCode::conflict, [&] { producer.open_atomic({"loose"}); }, "buffered"));
  AtomicWriter out = producer.open_atomic({"t"}, {.buffer_bytes = 1_KiB});
  const std::string half(64_MiB - 8, 'x');
  for (int count = 0; count < 2; ++count) out.write_record("t", half);
  EXPECT_TRUE(fails_with(ErrorCode::limit_exceeded, [&] { out.write_record("t", ""); }, "128 MiB"));
  EXPECT_TRUE(
      fails_with(ErrorCode::invalid_argument, [&] { out.write_record("other", "x"); }, "'other'"));
  out.commit();
  EXPECT_EQ(admin().describe_topic("t").records(), 2);
  EXPECT_TRUE(fails_with(
      ErrorCode::invalid_argument, [&] { std::ignore = reader({.group = "g"}).progress(); },
      "manual"));
}

TEST_F(Atomic, ExampleKilledAtRandomWithItsBrokerWritesEachInputOnce) {
  const Strings quick{"--session-timeout", "1s"};
  restart_broker(quick);
  const unsigned seed = std::random_device{}();
  SCOPED_TRACE(testing::Message{} << "seed " << seed);
  std::mt19937 random{seed};
  admin().create_topic("upper", {.partitions = 3, .segment_bytes = 32_KiB});
  StreamWriter input = writer({.partitions = 4, .flush_interval = 1ms});
  std::size_t written = 0;
  std::jthread feeder{[&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(1ms)) {
      for (const std::string& value : numbered(written, written + 10))
        input.write_record({.key = value, .value = value});
      written += 10;
    }
  }};

  const auto start = [&] {
    return std::make_unique<Process>(
        Strings{program("read-process-write"), address, "t", "upper", "lengths"});
  };
  std::array workers{start(), start()};
  for (int round = 0; round < 24; ++round) {
    const std::uint64_t goal = admin().describe_topic("upper").bytes + 1 + random() % 10'000;
    ASSERT_TRUE(eventually([&] {
      // One that started while the broker was down has given up.
      for (auto& worker : workers) {
        if (!worker->running()) worker = start();
      }
      return admin().describe_topic("upper").bytes >= goal;
    }));
    const auto victim = random() % 4;
    if (victim >= 2) restart_broker(quick);
    if (victim <= 2) workers.at(victim % 2) = start();
  }
  feeder = {};
  input.close();
  workers = {};
  const auto last = start();
  ASSERT_TRUE(eventually([&] { return admin().describe_topic("upper").records() >= written; }))
      << last->err();

  Strings expected = numbered(0, written, "RECORD ");
  Strings actual = stored("upper");
  std::ranges::sort(expected);
  std::ranges::sort(actual);
  EXPECT_TRUE(actual == expected) << actual.size() << " outputs of " << written << " inputs";
  EXPECT_EQ(stored("lengths").size(), written);
}

}  // namespace
}  // namespace runnel::test
