#include <csignal>

#include "tests/support/stream_fixture.h"

// A client that waited for its broker would outlast the test's own time limit.
namespace runnel::test {
namespace {

class Deadlines : public StreamTest, public testing::WithParamInterface<int> {
 protected:
  void SetUp() override { start_broker({"--session-timeout", "1h"}); }

  void lose_broker() { GetParam() == SIGSTOP ? broker->stop() : void(broker->kill()); }

  const ClientOptions patient{.reconnect_timeout = 1h};
};

TEST_P(Deadlines, ShutdownDoesNotWaitForTheBroker) {
  store(numbered(0, 3));
  Producer producer{address, patient};
  StreamWriter pending = producer.open_topic("t");
  StreamWriter settled = producer.open_topic("t");
  AtomicWriter atomic = producer.open_atomic({"t"});
  producer.publish("t", {}, "published");
  const auto member = [&](const std::string& group) {
    StreamReader opened = Consumer{address, patient}.open_topic("t", {.group = group});
    read_some(opened, 2);
    return opened;
  };
  StreamReader acking = member("acking");
  StreamReader closing = member("closing");
  lose_broker();
  pending.write_record("never committed");

  EXPECT_TRUE(fails_with(ErrorCode::timed_out, [&] { pending.close(20ms); }));
  EXPECT_TRUE(fails_with(ErrorCode::timed_out, [&] { settled.close(20ms); }));
  EXPECT_TRUE(fails_with(ErrorCode::timed_out, [&] { atomic.close(20ms); }));
  EXPECT_TRUE(fails_with(ErrorCode::timed_out, [&] { producer.close(20ms); }));
  EXPECT_TRUE(fails_with(ErrorCode::timed_out, [&] { acking.ack(20ms); }));
  EXPECT_TRUE(fails_with(ErrorCode::timed_out, [&] { closing.ack(20ms); }));
  EXPECT_TRUE(fails_with(ErrorCode::timed_out, [&] { closing.close(20ms); }));
}

TEST_P(Deadlines, WriterCanCloseAfterAllOnceTheBrokerIsBack) {
  StreamWriter late = Producer{address, patient}.create_topic("t");
  lose_broker();
  late.write_record("one");
  EXPECT_TRUE(fails_with(ErrorCode::timed_out, [&] { late.close(20ms); }));
  GetParam() == SIGSTOP ? broker->resume() : start_broker();
  late.close(patience);
  EXPECT_THAT(stored(), ElementsAre("one"));
}

INSTANTIATE_TEST_SUITE_P(Broker, Deadlines, testing::Values(SIGSTOP, SIGKILL),
                         [](const auto& signal) {
                           return signal.param == SIGSTOP ? "Frozen" : "Killed";
                         });

}  // namespace
}  // namespace runnel::test
