// Writers, readers and the broker as processes, killed in mid-stream.
#include <csignal>
#include <thread>

#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

/// Feeds numbered lines to a process until it is told to stop or the process dies.
class Feeder {
 public:
  explicit Feeder(Process& process, const std::string& prefix = "record ")
      : thread_{[this, &process, prefix](const std::stop_token& stop) {
          while (!stop.stop_requested() &&
                 process.feed(as_lines(numbered(fed_, fed_ + 100, prefix)))) {
            fed_ += 100;
            std::this_thread::sleep_for(200us);  // Paces the stream, so that the test stays small.
          }
        }} {}

  std::size_t stop() {
    thread_.request_stop();
    thread_.join();
    return fed_;
  }

 private:
  std::size_t fed_ = 0;
  std::jthread thread_;
};

class Crash : public StreamTest, public testing::WithParamInterface<Durability> {
 protected:
  void SetUp() override {
    StreamTest::SetUp();
    admin().create_topic("t", {.durability = GetParam(), .segment_bytes = 64_KiB});
  }
  [[nodiscard]] Strings produce() const {
    return command({"produce", "t", "--flush-bytes", "2k", "--print-acks"});
  }
};
INSTANTIATE_TEST_SUITE_P(Processes, Crash,
                         testing::Values(Durability::durable, Durability::buffered),
                         [](const auto& level) {
                           return level.param == Durability::durable ? "durable" : "buffered";
                         });

TEST_P(Crash, FourWritersEachKeepTheirOrderAndReadersAgree) {
  Process follower{command({"consume", "t", "--count", "40000", "--follow"})};
  std::map<std::string, std::unique_ptr<Process>> writers;
  for (const std::string name : {"a", "b", "c", "d"})
    writers[name] = std::make_unique<Process>(produce());
  for (std::size_t first = 0; first < 10'000; first += 500) {
    for (auto& [name, process] : writers)
      process->feed(as_lines(numbered(first, first + 500, name)));
  }
  for (auto& [name, process] : writers) EXPECT_EQ(process->finish().status, 0);

  const Strings all = stored();
  std::map<std::string, Strings> by_writer;
  for (const std::string& value : all) by_writer[value.substr(0, 1)].push_back(value);
  for (const auto& [name, process] : writers) EXPECT_EQ(by_writer[name], numbered(0, 10'000, name));
  EXPECT_EQ(split_lines(follower.finish().out), all);
}

TEST_P(Crash, KilledWriterLeavesEveryCommittedRecordOnce) {
  restart_broker({"--session-timeout", "1s"});
  StreamReader live = reader({});
  Process producer{produce()};
  Feeder feeder{producer};
  ASSERT_TRUE(eventually([&] { return last_ack(producer) > 10'000; }));
  producer.signal(SIGKILL);
  feeder.stop();
  producer.finish();

  const Strings values = read_all(live);
  EXPECT_TRUE(live.writer_was_lost());
  EXPECT_GE(values.size(), last_ack(producer));
  EXPECT_EQ(values, numbered(0, values.size()));
  EXPECT_EQ(stored(), values);
}

TEST_P(Crash, Fault12_KilledBrokerLosesAndRepeatsNothing) {
  Process producer{produce()};
  Process follower{command({"consume", "t", "--follow"})};
  Process member{command({"consume", "t", "--follow", "--group", "g"})};
  Feeder feeder{producer};
  for (int round = 0; round < 5; ++round) {
    const std::size_t target = last_ack(producer) + 3000;
    ASSERT_TRUE(eventually([&] {
      return last_ack(producer) > target && !follower.out().empty() && !member.out().empty();
    }));
    restart_broker();
  }
  const std::string expected = as_lines(numbered(0, feeder.stop()));
  EXPECT_EQ(producer.finish().status, 0) << producer.err();
  for (Process* consumer : {&follower, &member}) {
    EXPECT_TRUE(eventually([&] { return consumer->out().size() >= expected.size(); }))
        << consumer->err();
    consumer->signal(SIGTERM);
    const Finished result = consumer->finish();
    EXPECT_EQ(result.status, 0) << result.err;
    EXPECT_TRUE(result.out == expected);
  }
}

TEST_P(Crash, KilledReaderResumesAtItsStoredPositionAndSkipsNothing) {
  Process producer{produce()};
  Feeder feeder{producer};
  Process victim{command({"consume", "t", "--follow", "--group", "g"})};
  std::uint64_t position = 0;
  ASSERT_TRUE(eventually([&] { return (position = records_passed_by("g")) > 30'000; }));
  const Strings before = split_lines(victim.kill().out);
  const std::size_t total = feeder.stop();
  EXPECT_EQ(producer.finish().status, 0);
  restart_broker();

  const Strings after = split_lines(runnel({"consume", "t", "--group", "g"}).out);
  EXPECT_EQ(before, numbered(0, before.size()));
  EXPECT_GE(before.size() + after.size(), total);
  EXPECT_LE(after.size(), total - position);
  EXPECT_EQ(after, numbered(total - after.size(), total));
  EXPECT_EQ(stored(), numbered(0, total));
}

TEST_P(Crash, Fault13_WriterThatWasGivenUpOnResumesWithoutRepeats) {
  restart_broker({"--session-timeout", "400ms"});
  Process producer{produce()};
  Feeder feeder{producer};
  ASSERT_TRUE(eventually([&] { return last_ack(producer) > 3000; }));
  producer.stop();
  EXPECT_TRUE(eventually([&] { return admin().describe_topic("t").open_writers == 0; }));
  producer.resume();
  const std::size_t total = feeder.stop();
  EXPECT_EQ(producer.finish().status, 0) << producer.err();
  EXPECT_EQ(stored(), numbered(0, total));
}

}  // namespace
}  // namespace runnel::test
