#include <runnel/broker_server.h>
#include <runnel/queues.h>

#include <future>

#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

class Queues : public StreamTest {
 protected:
  [[nodiscard]] QueueClient client() const { return QueueClient{address}; }

  static NewItem item(std::string_view value, std::string id = "",
                      std::chrono::milliseconds delay = {}) {
    return {{.value = value}, std::move(id), delay};
  }

  static Strings drain(QueueClient& queues) {
    Strings values;
    for (std::vector<QueueItem> items; !(items = queues.take("q", {.count = 1000})).empty();) {
      QueueClient::Leases leases;
      for (const QueueItem& one : items) {
        values.emplace_back(one.value);
        leases.push_back(one.lease);
      }
      queues.ack("q", leases);
    }
    return values;
  }

  static std::array<std::uint64_t, 4> counts(QueueClient& queues) {
    const QueueInfo info = queues.describe("q");
    return {info.ready, info.leased, info.delayed, info.dead};
  }
};

TEST_F(Queues, ItemIsAddedTakenAndAckedAndARepeatedAckSaysSo) {
  QueueClient queues = client();
  const std::vector<Header> headers{{"tenant", "acme"}, {"none", absent}};
  EXPECT_EQ(queues.add("q", {{.key = "k", .value = "one", .headers = headers}}), 0);
  const QueueItem taken = queues.take("q").at(0);
  EXPECT_EQ(std::tuple(taken.value, taken.key, taken.tries), std::tuple("one", "k", 1));
  EXPECT_TRUE(is_absent((*std::ranges::next(taken.headers.begin())).value));
  EXPECT_THAT(counts(queues), ElementsAre(0, 1, 0, 0));
  queues.ack("q", {taken.lease});
  EXPECT_TRUE(
      fails_with(ErrorCode::item_done, [&] { queues.ack("q", {taken.lease}); }, "item 0 is done"));
  EXPECT_THAT(queues.list(), ElementsAre("q"));
}

TEST_F(Queues, TakingFromAMistypedNameMakesNothing) {
  EXPECT_TRUE(fails_with(
      ErrorCode::unknown_topic, [&] { client().take("jbos", {.wait = 10ms}); }, "no queue 'jbos'"));
  EXPECT_THAT(admin().list_topics(), IsEmpty());
  EXPECT_THAT(admin().list_groups(), IsEmpty());
}

TEST_F(Queues, WaitingTakerOutlastsAMissingQueueAndRestarts) {
  QueueClient queues = client();
  auto taken = std::async(std::launch::async, [&] { return queues.take("q", {.wait = patience}); });
  restart_broker();
  broker->signal(SIGTERM);
  EXPECT_EQ(broker->finish().status, 0);
  start_broker();
  store({"late"}, {}, "queues/q");
  EXPECT_EQ(taken.get().at(0).value, "late");
}

TEST_F(Queues, ClosingEndsAWaitWhichThenTakesNothing) {
  QueueClient waiting = client();
  waiting.create("q");
  auto taken =
      std::async(std::launch::async, [&] { return waiting.take("q", {.wait = patience}); });
  waiting.close();
  EXPECT_TRUE(fails_with(ErrorCode::closed, [&] { taken.get(); }));
  ASSERT_TRUE(eventually([&] { return admin().stats().connections == 2; }));
  QueueClient queues = client();
  queues.add("q", item("one"));
  EXPECT_THAT(drain(queues), ElementsAre("one"));
}

TEST_F(Queues, StopEndsOneTakeAndLeavesTheOthers) {
  QueueClient queues = client();
  std::stop_source stop;
  auto stopped = std::async(std::launch::async,
                            [&] { return queues.take("q", {.wait = 1h}, stop.get_token()); });
  PendingTake other = queues.begin_take("q", {.wait = patience});
  queues.create("q");
  stop.request_stop();
  EXPECT_THAT(stopped.get(), IsEmpty());
  queues.add("q", item("one"));
  EXPECT_EQ(other.get().at(0).tries, 1);
}

TEST_F(Queues, ItemsThatATakeHasLeasedAndNobodyGotLoseNoTryEvenInACrash) {
  QueueClient queues = client();
  queues.create("q", {.max_tries = 1, .backoff = 1h});
  queues.add("q", std::array{item("cancelled"), item("dropped"), item("closed")});
  QueueClient taker = client();
  PendingTake cancelled = taker.begin_take("q", {.lease = 1h});
  std::optional dropped{taker.begin_take("q", {.lease = 1h})};
  PendingTake closed = taker.begin_take("q", {.lease = 1h});
  ASSERT_TRUE(eventually([&] { return queues.describe("q").leased == 3; }));
  cancelled.cancel();
  EXPECT_THAT(cancelled.get(), IsEmpty());
  dropped.reset();
  ASSERT_TRUE(eventually([&] { return queues.describe("q").leased == 1; }));
  taker.close();
  EXPECT_TRUE(fails_with(ErrorCode::closed, [&] { closed.get(); }));
  restart_broker();
  EXPECT_THAT(
      queues.take("q", {.count = 9}),
      testing::AllOf(testing::SizeIs(3), testing::Each(testing::Field(&QueueItem::tries, 1))));
}

TEST_F(Queues, BrokerGivesBackWhatItLeasesToATakerThatHasGone) {
  QueueClient queues = client();
  queues.add("q", item("one"));
  QueueClient taker = client();
  broker->stop();
  const PendingTake unanswered = taker.begin_take("q", {.lease = 1h});
  EXPECT_TRUE(fails_with(ErrorCode::timed_out, [&] { taker.close(10ms); }));
  broker->resume();
  ASSERT_TRUE(eventually([&] { return admin().stats().connections == 3; }));
  EXPECT_EQ(queues.take("q", {.wait = patience}).at(0).tries, 1);
}

TEST_F(Queues, ClosingDoesNotWaitForABrokerThatIsAway) {
  QueueClient queues{address, {.reconnect_timeout = 1h}};
  PendingTake pending = queues.begin_take("q", {.wait = 1h});
  broker->kill();
  queues.close(patience);
  EXPECT_TRUE(fails_with(ErrorCode::closed, [&] { pending.get(); }));
}

TEST_F(Queues, DelaysHoldOnlyTheirItemsAndOutlastACrash) {
  QueueClient queues = client();
  const std::array items{item("tomorrow", "", 24h), item("soon", "", 50ms), item("released"),
                         item("now")};
  queues.add("q", items);
  ASSERT_TRUE(
      eventually([&] { return counts(queues) == std::array<std::uint64_t, 4>{3, 0, 1, 0}; }));
  queues.release("q", {queues.take("q", {.count = 2}).at(1).lease}, 1h);
  queues.add("q", item("also tomorrow", "", 24h));
  restart_broker();
  EXPECT_THAT(counts(queues), ElementsAre(1, 1, 3, 0));
  EXPECT_THAT(drain(queues), ElementsAre("now"));
}

TEST_F(Queues, BackOffFollowsAReleaseAndALeaseThatRunsOut) {
  QueueClient queues = client();
  queues.create("q", {.backoff = 1h, .max_backoff = 2h});
  queues.add("q", std::array{item("released"), item("abandoned"), item("at once")});
  restart_broker();
  EXPECT_EQ(queues.describe("q").max_backoff, 2h);
  queues.release("q", {queues.take("q").at(0).lease});
  queues.take("q", {.lease = 1ms});
  queues.release("q", {queues.take("q").at(0).lease}, 0ms);
  ASSERT_TRUE(
      eventually([&] { return counts(queues) == std::array<std::uint64_t, 4>{1, 0, 2, 0}; }));
  EXPECT_THAT(drain(queues), ElementsAre("at once"));
}

TEST_F(Queues, IdMakesAddingSafeToRepeatEvenAfterTheItemIsDone) {
  QueueClient queues = client();
  const std::array items{item("a", "1"), item("b", "2"), item("a again", "1"), item("c")};
  EXPECT_THAT(queues.add("q", items), ElementsAre(0, 1, 0, 2));
  EXPECT_THAT(drain(queues), ElementsAre("a", "b", "c"));
  restart_broker();
  EXPECT_THAT(queues.add("q", std::span{items}.first(3)), ElementsAre(0, 1, 0));
  EXPECT_THAT(drain(queues), IsEmpty());
}

TEST_F(Queues, ItemsWithIdsAreAddedOnceThroughKills) {
  QueueClient queues = client();
  std::atomic<std::size_t> added = 0;
  std::atomic<bool> goes_on = true;
  auto adder = std::async(std::launch::async, [&] {
    for (; goes_on; ++added)
      queues.add("q", item(numbered(added, added + 1)[0], std::to_string(added)));
  });
  for (int kills = 0; kills < 4; ++kills) {
    EXPECT_TRUE(eventually([&, before = added.load()] { return added > before + 3; }));
    restart_broker();
  }
  goes_on = false;
  adder.get();
  EXPECT_EQ(drain(queues), numbered(0, added));
}

TEST_F(Queues, DeadLetterKeepsItsReasonAndIsPutBackWholeAndOnce) {
  QueueClient queues = client();
  const std::vector<Header> headers{{"reason", "its own"}, {"id", "7"}, {"tries", "many"}};
  const Record record{.key = "k", .value = "one", .headers = headers};
  queues.add("q", std::array{NewItem{record}, NewItem{record}, item("three")});
  const std::vector<QueueItem> taken = queues.take("q", {.count = 3});
  queues.reject("q", {taken.at(0).lease}, "no such file");
  queues.reject("q", {taken.at(1).lease, taken.at(2).lease});
  EXPECT_THAT(
      runnel({"consume", "dead-letters/q", "--json"}).out,
      HasSubstr(
          R"("headers":[{"name":"reason","value":"no such file"},{"name":"id","value":"0"})"));

  EXPECT_EQ(queues.redrive("q", 2), 2);
  EXPECT_THAT(counts(queues), ElementsAre(2, 0, 0, 1));
  for (const QueueItem& again : queues.take("q", {.count = 2})) {
    EXPECT_EQ(std::tuple(again.value, again.key, again.tries), std::tuple("one", "k", 1));
    EXPECT_TRUE(std::ranges::equal(again.headers, headers));
  }
  restart_broker();
  EXPECT_EQ(queues.redrive("q"), 1);
  EXPECT_EQ(queues.redrive("q"), 0);
  EXPECT_THAT(drain(queues), ElementsAre("three"));
}

TEST_F(Queues, RedriveThatIsKilledOnItsWayRepeatsAndLosesNothing) {
  const Strings letters = numbered(0, 3000);
  store(letters, {}, "dead-letters/q");
  QueueClient queues = client();
  queues.create("q");
  auto redriving = std::async(std::launch::async, [&] {
    while (queues.describe("q").dead > 0) {
      try {
        queues.redrive("q", 20);
      } catch (const Error& error) {
        EXPECT_EQ(error.outcome(), Outcome::unknown);
      }
    }
  });
  for (const Offset end : {100, 500, 900}) {
    EXPECT_TRUE(eventually([&] { return admin().describe_topic("queues/q").records() >= end; }));
    restart_broker();
  }
  redriving.get();
  EXPECT_EQ(drain(queues), letters);
}

TEST_F(Queues, ItemLargerThanAnyMessageIsTaken) {
  store({std::string(17 << 20, 'x')}, {}, "queues/q");
  EXPECT_EQ(client().take("q").at(0).value.size(), 17 << 20);
}

TEST_F(Queues, UserWorksWithJustTheRightsOfTheQueuesTopic) {
  const std::string token = admin().create_user("worker");
  admin().grant("worker", Right::read, {.topic = "queues/q"});
  client().add("q", item("one"));
  QueueClient queues{address, {.token = token}};
  EXPECT_THAT(drain(queues), ElementsAre("one"));
  EXPECT_TRUE(fails_with(
      ErrorCode::access_denied, [&] { queues.add("q", item("two")); }, "write topic 'queues/q'"));
}

TEST_F(Queues, WhatIsPastALimitIsRefusedAndAddsNothing) {
  QueueClient queues = client();
  const auto is_refused = [](const std::function<void()>& call, std::string_view text) {
    return fails_with(ErrorCode::invalid_argument, call, text);
  };
  EXPECT_TRUE(is_refused([&] { queues.add("q", item("x", "", 31 * 24h)); }, "30 days"));
  EXPECT_TRUE(is_refused([&] { queues.add("q", item("x", std::string(257, 'i'))); }, "256 bytes"));
  EXPECT_TRUE(is_refused([&] { queues.take("q", {.count = 1001}); }, "1,000"));
  EXPECT_TRUE(is_refused([&] { queues.ack("q", {"seven"}); }, "is not a lease"));
  EXPECT_TRUE(is_refused([&] { queues.create("q", {.max_tries = 0}); }, "most tries"));
  EXPECT_TRUE(fails_with(ErrorCode::record_too_large,
                         [&] { queues.add("q", item(std::string(9 << 20, 'x'))); }));
  EXPECT_THAT(queues.list(), IsEmpty());
}

TEST_F(Queues, CommandLineDoesItAll) {
  EXPECT_EQ(runnel({"queue", "create", "q", "--max-tries", "2", "--backoff", "1h"}).status, 0);
  const Strings add{"queue", "add",      "q",     "--dedup-id", "run-1", "--key",
                    "k",     "--header", "a=b=c", "--header",   "d="};
  EXPECT_EQ(runnel(add, "\xef\xbb\xbfone\r\n\r\ntwo\n").out, "0\n1\n");
  EXPECT_EQ(runnel(add, "one\ntwo").out, "0\n1\n");
  EXPECT_EQ(runnel({"queue", "add", "q", "later", "--delay", "1h"}).out, "2\n");
  EXPECT_EQ(runnel({"queue", "add", "p", "a", "b", "--dedup-id", "id"}).out, "0\n1\n");
  EXPECT_EQ(runnel({"queue", "add", "p", "c", "--dedup-id", "id#1"}).out, "2\n");
  EXPECT_TRUE(complains(runnel({"queue", "ack", "p", "77-1"}), 1, "has no item 77"));
  EXPECT_EQ(runnel({"queue", "delete", "p"}).status, 0);
  const std::string line = runnel({"queue", "take", "q"}).out;
  const std::string lease = line.substr(0, line.find(' '));
  EXPECT_EQ(line, lease + " one\n");
  EXPECT_EQ(runnel({"queue", "reject", "q", lease, "--reason", "why"}).status, 0);
  EXPECT_TRUE(complains(runnel({"queue", "ack", "q", lease}), 1, "item 0 is done"));
  EXPECT_THAT(
      runnel({"queue", "take", "q", "--json"}).out,
      HasSubstr(
          R"("key":"k","value":"two","headers":[{"name":"a","value":"b=c"},{"name":"d","value":""}])"));
  EXPECT_EQ(runnel({"queue", "list"}).out,
            "NAME  WAITING  LEASED  DELAYED  DEAD\nq     0        1       1        1\n");
  EXPECT_EQ(runnel({"queue", "redrive", "q"}).out, "1\n");
  EXPECT_EQ(runnel({"queue", "delete", "q"}).status, 0);
  EXPECT_TRUE(complains(runnel({"queue", "take", "q"}), 1, "there is no queue 'q'"));
}

TEST(QueueServer, ServesABrokerInThisProcessWhichOtherwiseSaysWhatItLacks) {
  const TemporaryDirectory scratch{std::filesystem::temp_directory_path(), "runnel-test"};
  const BrokerServer broker{{.data_directory = scratch.path() / "data", .listen = "127.0.0.1:0"}};
  QueueClient queues{broker.local_address(), broker.local_options()};
  EXPECT_TRUE(fails_with(
      ErrorCode::broker_unavailable, [&] { queues.create("q"); }, "needs a QueueServer"));
  const QueueServer server{broker.local_address(), broker.local_options()};
  EXPECT_EQ(queues.create("q").max_tries, 5);
}

}  // namespace
}  // namespace runnel::test
