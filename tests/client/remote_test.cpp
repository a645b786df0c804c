#include <runnel/pubsub/flatbuffers_codec.h>
#include <runnel/pubsub/local_brokers.h>
#include <runnel/pubsub/remote.h>

#include "format/wire.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

using pubsub::RemoteBroker;
using Proxy = pubsub::RemoteSubscriberProxy<std::string>;

class Remote : public StreamTest {
 protected:
  [[nodiscard]] pubsub::RemoteOptions options(std::chrono::milliseconds timeout = patience) const {
    return {.broker = address, .topic = "t", .shutdown_timeout = timeout};
  }
  [[nodiscard]] Strings subscriber_command() const {
    return {program("test-actor"), "remote", address};
  }

  void send(const Strings& items, std::chrono::milliseconds timeout = patience) const {
    pubsub::AsyncOrderedDispatchBroker<std::string> bus;
    bus.subscribe(std::make_shared<Proxy>(options(timeout)));
    for (const std::string& item : items) bus.publish(item);
    bus.shutdown();
  }

  void send_to_nobody(const Strings& items) const {
    EXPECT_TRUE(fails_with(ErrorCode::timed_out, [&] { send(items, 0ms); }));
    ASSERT_TRUE(eventually([&] { return admin().describe_topic("t").open_writers == 0; }));
  }

  [[nodiscard]] Strings drain() const {
    Strings seen;
    RemoteBroker<std::string> remote{options()};
    remote.subscribe([&](const std::string& item) { seen.push_back(item); });
    remote.shutdown();
    return seen;
  }
};

TEST_F(Remote, ShutdownReachesASubscriberInAnotherProcess) {
  Process other{subscriber_command()};
  const Strings items = numbered(0, 5000);
  send(items);
  EXPECT_EQ(split_lines(other.out()), items);
  EXPECT_EQ(other.finish().status, 0);
}

TEST_F(Remote, ItemsOutlastATimedOutShutdownAndAnEarlierRunsEndIsPassedOver) {
  send_to_nobody({"a", ""});
  send_to_nobody({"b"});
  const Finished other = run(subscriber_command());
  EXPECT_EQ(other.out, "a\n\nb\n");
  EXPECT_EQ(other.status, 0);
  EXPECT_THAT(drain(), IsEmpty());
}

TEST_F(Remote, NewProxyOutdatesAnEarlierEndAndRepliesDoNot) {
  send_to_nobody({"a"});
  pubsub::SynchronousOrderedDispatchBroker<std::string> bus;
  bus.subscribe(std::make_shared<Proxy>(options()));
  RemoteBroker<std::string> remote{options()};
  Strings seen;
  remote.subscribe([&](const std::string& item) {
    seen.push_back(item);
    if (item != "b") return;
    // Once the end mark is in.
    EXPECT_TRUE(eventually([&] { return admin().describe_topic("t").open_writers == 0; }));
    remote.publish("reply");
  });
  ASSERT_TRUE(eventually([&] { return admin().describe_group(options().group).lag() == 0; }));
  bus.publish("b");
  bus.shutdown();
  EXPECT_TRUE(remote.await_shutdown(patience));
  EXPECT_THAT(seen, ElementsAre("a", "b", "reply"));
}

TEST_F(Remote, ItemIsAckedOnlyAfterOnEventHasReturned) {
  store({"done"});
  Process other{subscriber_command()};
  ASSERT_TRUE(eventually([&] { return other.out() == "done\n"; }));
  ASSERT_TRUE(
      eventually([&] { return admin().list_groups().at(0).partitions.at(0).position == 1; }));
  store({"hold", "later"});
  ASSERT_TRUE(eventually([&] { return other.out().ends_with("hold\n"); }));
  other.kill();
  EXPECT_THAT(drain(), ElementsAre("hold", "later"));
}

TEST_F(Remote, FailedItemAndThoseAfterItComeAgain) {
  store({"a", "bad", "c"});
  Strings seen;
  {
    pubsub::RemoteOptions for_two = options();
    for_two.expected_subscribers = 2;
    RemoteBroker<std::string> remote{for_two};
    remote.subscribe([](const std::string& item) {
      if (item == "bad") throw std::range_error{"no"};
    });
    remote.subscribe([&](const std::string& item) { seen.push_back(item); });
    EXPECT_THROW(remote.shutdown(), std::range_error);
  }
  EXPECT_THAT(seen, ElementsAre("a", "bad", "c"));
  EXPECT_THAT(drain(), ElementsAre("bad", "c"));
}

TEST_F(Remote, ItIsAnOrdinaryBrokerAndTakesNothingWithoutASubscriber) {
  store({"waiting"});
  RemoteBroker<std::string>{options()}.shutdown();
  RemoteBroker<std::string> remote{options()};
  pubsub::Broker<std::string>& bus = remote;
  Strings seen;
  bus.subscribe([&](const std::string& item) {
    seen.push_back(item);
    if (item == "waiting") bus.publish("from inside");
    if (item == "from inside") bus.shutdown();
  });
  EXPECT_TRUE(remote.await_shutdown(patience));
  EXPECT_THAT(seen, ElementsAre("waiting", "from inside"));
  EXPECT_TRUE(fails_with(ErrorCode::closed, [&] { bus.publish("late"); }));
}

TEST_F(Remote, FlatBuffersAreVerified) {
  RemoteBroker<wire::HelloT> remote{options()};
  Strings seen;
  remote.subscribe([&](const wire::HelloT& hello) { seen.push_back(hello.nonce); });
  store({"not a FlatBuffer"});
  remote.publish({.nonce = "text"});
  EXPECT_TRUE(fails_with(ErrorCode::damaged, [&] { remote.shutdown(); }));
  EXPECT_THAT(seen, ElementsAre("text"));
}

}  // namespace
}  // namespace runnel::test
