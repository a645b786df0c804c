#include <runnel/broker_server.h>
#include <runnel/queues.h>

#include <future>

#include "tests/support/raw_client.h"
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

  [[nodiscard]] Strings reasons() const {
    Strings all;
    StreamReader letters = reader({.until = Until::current_end}, "dead-letters/q");
    while (letters.has_more_records())
      all.emplace_back((*letters.read_record().headers.begin()).value);
    return all;
  }

  /// Flips a bit of this text in that topic's files.
  void damage(std::string_view topic, std::string_view text) const {
    const std::string folder = admin().describe_topic(topic).id.to_string();
    for (const std::filesystem::path& file : segment_files()) {
      const std::size_t place = read_file(file).find(text);
      if (file.parent_path().filename() == folder && place != std::string::npos)
        flip_bit(file, place);
    }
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
  ASSERT_TRUE(eventually([&] { return admin().stats().connections == 1; }));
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
  ASSERT_TRUE(eventually([&] { return admin().stats().connections == 2; }));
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

TEST_F(Queues, DamagedItemBecomesALetterThatSaysSoAndTheRestGoOn) {
  QueueClient queues = client();
  for (const std::string& value : numbered(0, 4)) queues.add("q", item(value));
  damage("queues/q", "record 1");
  EXPECT_EQ(queues.take("q").at(0).value, "record 0");
  EXPECT_EQ(queues.take("q").at(0).value, "record 2");
  EXPECT_THAT(drain(queues), ElementsAre("record 3"));
  EXPECT_THAT(reasons(),
              ElementsAre(testing::AllOf(testing::StartsWith("damaged: "), HasSubstr("checksum"))));
  // The letter has no value that could be put back.
  EXPECT_EQ(queues.redrive("q"), 0);
  EXPECT_THAT(counts(queues), ElementsAre(0, 2, 0, 1));
}

TEST_F(Queues, DamagedLetterStopsNoRedrive) {
  QueueClient queues = client();
  for (const std::string& value : numbered(0, 3)) {
    queues.add("q", item(value));
    queues.reject("q", {queues.take("q").at(0).lease});
  }
  damage("dead-letters/q", "record 1");
  EXPECT_EQ(queues.redrive("q"), 2);
  EXPECT_THAT(drain(queues), ElementsAre("record 0", "record 2"));
  EXPECT_THAT(reasons(), ElementsAre(testing::StartsWith("damaged: ")));
}

TEST_F(Queues, ItemThatOnlyItsTakerCannotReadStaysInTheQueue) {
  QueueClient queues = client();
  queues.add("q", item("sound"));
  const std::filesystem::path copy = scratch() / "copy";
  std::filesystem::copy(data(), copy, std::filesystem::copy_options::recursive);
  const std::filesystem::path file = copy / segment_files().at(0).lexically_relative(data());
  flip_bit(file, read_file(file).find("sound"));
  QueueClient misled{address, {.data_directory = copy, .access = Access::direct}};
  EXPECT_TRUE(fails_with(ErrorCode::damaged, [&] { misled.take("q"); }));
  EXPECT_THAT(counts(queues), ElementsAre(1, 0, 0, 0));
  EXPECT_EQ(queues.take("q").at(0).tries, 1);
}

TEST_F(Queues, EachLetterSaysWhyItsItemDied) {
  QueueClient queues = client();
  queues.create("q", {.max_tries = 1});
  queues.add("q", std::array{item("a"), item("b"), item("c")});
  queues.reject("q", {queues.take("q").at(0).lease});
  queues.release("q", {queues.take("q").at(0).lease});
  queues.take("q", {.lease = 1ms});
  ASSERT_TRUE(eventually([&] { return admin().describe_topic("dead-letters/q").records() == 3; }));
  EXPECT_THAT(reasons(), ElementsAre("rejected", "out of tries: it was released",
                                     "out of tries: its lease ran out"));
}

TEST_F(Queues, WriterCannotDeleteLettersWithABookmark) {
  QueueClient queues = client();
  queues.add("q", item("one"));
  queues.reject("q", {queues.take("q").at(0).lease});
  AtomicWriter writer = Producer{address}.open_atomic({"queues/q"});
  const std::string name =
      "redrive/" + admin().describe_topic("dead-letters/q").partition_id(0).to_string();
  std::ignore = writer.bookmark(name);
  writer.set_bookmark(name, "1");
  writer.commit();
  restart_broker();
  EXPECT_THAT(counts(queues), ElementsAre(0, 0, 0, 1));
  EXPECT_EQ(queues.redrive("q"), 1);
}

TEST_F(Queues, OverAThousandAreInUseAndListed) {
  QueueClient queues = client();
  const Strings names = numbered(0, 1050, "q");
  std::vector<PendingTake> takes;
  for (const std::string& name : names) takes.push_back(queues.begin_take(name, {.wait = 1h}));
  for (const std::string& name : names) queues.create(name);
  queues.add(names.back(), item("one"));
  EXPECT_EQ(takes.back().get().at(0).value, "one");
  EXPECT_EQ(split_lines(runnel({"queue", "list"}).out).size(), 1 + names.size());
}

TEST_F(Queues, OneUsersWaitingTakesAreBoundedAndHoldUpNoOther) {
  const std::string token = admin().create_user("greedy");
  admin().grant("greedy", Right::read, {.topic = "queues/empty"});
  RawClient greedy{address, token};
  std::string takes;
  for (std::uint64_t request = 1; request <= 100'001; ++request)
    takes += wire::encode(
        request,
        wire::wrap(wire::TakeItemsT{.queue = "empty", .count = 1, .lease_ms = 1, .waits = true}));
  greedy.socket.send(takes);
  EXPECT_THAT(greedy.next_answer().AsFailure()->message,
              HasSubstr("100000 waiting takes of one user"));
  QueueClient queues = client();
  queues.add("q", item("one"));
  EXPECT_THAT(drain(queues), ElementsAre("one"));
}

TEST_F(Queues, OverAHundredThousandItemsAreDelayedAndListedByState) {
  QueueClient queues = client();
  std::vector<NewItem> items;
  // No two neighbours have the same delay.
  while (items.size() < 10'000) items.push_back(item("later", "", 1h + 1min * (items.size() % 7)));
  for (int call = 0; call < 11; ++call) queues.add("q", items);
  queues.add("q", std::array{item("leased"), item("waiting"), item("soon", "", 10min)});
  queues.take("q", {.lease = 1h});
  restart_broker();
  EXPECT_THAT(counts(queues), ElementsAre(1, 1, 110'001, 0));

  const std::vector<ListedItem> delayed = queues.items("q", ItemState::delayed, SIZE_MAX);
  ASSERT_EQ(delayed.size(), 110'001);
  EXPECT_EQ(delayed[0].id, 110'002);
  std::set<Offset> ids;
  for (const ListedItem& listed : delayed) ids.insert(listed.id);
  EXPECT_EQ(ids.size(), delayed.size());
  const Finished first = runnel({"queue", "items", "q", "--count", "3"});
  EXPECT_THAT(split_lines(first.out),
              ElementsAre(testing::MatchesRegex("ID +STATE +TRIES +UNTIL"),
                          testing::MatchesRegex("110001 +waiting +0 +-"),
                          testing::MatchesRegex("110000 +leased +1 +2.*Z"),
                          testing::MatchesRegex("110002 +delayed +0 +2.*Z")));
  EXPECT_THAT(first.err, HasSubstr("The list stops at 3."));
  EXPECT_THAT(runnel({"queue", "items", "q", "--state", "waiting", "--json"}).out,
              HasSubstr(R"([{"id":110001,"state":"waiting","tries":0,"until":null}])"));
  EXPECT_TRUE(complains(runnel({"queue", "items", "q", "--state", "dead"}), 2, "is not a state"));
  queues.remove("q");
  queues.add("q", item("new"));
  EXPECT_THAT(counts(queues), ElementsAre(1, 0, 0, 0));
}

TEST_F(Queues, SameIdsFromSeveralClientsAtOnceAreAddedOnce) {
  const Strings values = numbered(0, 100);
  QueueClient shared = client();
  shared.create("q");
  const auto add_all = [&](bool has_own_client) {
    std::optional<QueueClient> own;
    QueueClient& queues = has_own_client ? own.emplace(client()) : shared;
    std::vector<Offset> ids;
    for (const std::string& value : values) ids.push_back(queues.add("q", item(value, value)));
    return ids;
  };
  std::vector<std::future<std::vector<Offset>>> adders;
  for (const bool has_own_client : {false, false, true, true})
    adders.push_back(std::async(std::launch::async, add_all, has_own_client));
  const std::vector<Offset> ids = adders[0].get();
  for (auto& adder : std::span{adders}.subspan(1)) EXPECT_EQ(adder.get(), ids);
  EXPECT_EQ(drain(shared), values);
}

TEST_F(Queues, NobodyElseCanMoveTheirGroup) {
  QueueClient queues = client();
  queues.add("q", item("one"));
  restart_broker();
  EXPECT_TRUE(
      fails_with(ErrorCode::conflict, [&] { admin().reset_group("queues/q", From::end()); }));
  EXPECT_TRUE(fails_with(ErrorCode::conflict, [&] { admin().delete_group("queues/q"); }));
  EXPECT_EQ(runnel({"consume", "queues/q", "--group", "queues/q"}).status, 1);
  EXPECT_THAT(drain(queues), ElementsAre("one"));
}

TEST_F(Queues, NewQueueLeavesAGroupOfItsNameThatReadsAnotherTopic) {
  admin().create_topic("other");
  admin().reset_group("queues/q", From::end(), {.topic = "other"});
  QueueClient queues = client();
  EXPECT_TRUE(fails_with(ErrorCode::conflict, [&] { queues.add("q", item("refused")); }));
  EXPECT_EQ(admin().describe_group("queues/q").partitions.at(0).topic, "other");
  admin().delete_group("queues/q");
  queues.add("q", item("one"));
  EXPECT_THAT(drain(queues), ElementsAre("one"));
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

TEST(EmbeddedBroker, ServesQueuesByItself) {
  const TemporaryDirectory scratch{std::filesystem::temp_directory_path(), "runnel-test"};
  const BrokerServer broker{{.data_directory = scratch.path() / "data", .listen = "127.0.0.1:0"}};
  EXPECT_EQ(QueueClient(broker.local_address(), broker.local_options()).create("q").max_tries, 5);
}

}  // namespace
}  // namespace runnel::test
