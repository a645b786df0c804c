#include <csignal>

#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

class Operating : public StreamTest {
 protected:
  [[nodiscard]] StreamReader member(const std::string& name, ReaderOptions options = {}) const {
    options.group = "g";
    options.until = Until::never;
    options.ack_mode = AckMode::manual;
    return Consumer{address, {.name = name}}.open_topic("t", options);
  }
};

TEST_F(Operating, GroupShowsWhoItsMembersAreAndWhenTheyLastAcked) {
  store(numbered(0, 2));
  StreamReader reader = member("billing\n7");
  read_some(reader, 1);
  const GroupInfo joined = admin().describe_group("g");
  const ClientInfo& client = joined.readers.at(0).client;
  EXPECT_EQ(std::tuple(client.name, client.pid, client.id),
            std::tuple("billing\\x0a7", ::getpid(), joined.partitions[0].member));
  EXPECT_EQ(client.host + '\n', run({"uname", "-n"}).out);
  reader.ack();
  const GroupInfo acked = admin().describe_group("g");
  EXPECT_GT(acked.described_at - acked.readers.at(0).since_ack, joined.described_at);
  EXPECT_THAT(runnel({"group", "describe", "g"}).out,
              testing::AllOf(HasSubstr("SECONDS SINCE ACK"), HasSubstr(client.name)));
}

TEST_F(Operating, TimeSinceAnAckOutlastsARestartAndALostConnection) {
  restart_broker({"--session-timeout", "1s"});
  store(numbered(0, 2));
  StreamReader reader = member("busy");
  read_some(reader, 1);
  const StreamReader spare = member("spare");
  const auto last_acks = [this] {
    const GroupInfo group = admin().describe_group("g");
    std::map<std::string, Timestamp> times;
    for (const auto& [client, since_ack] : group.readers)
      times[client.name] = group.described_at - since_ack;
    return times;
  };
  const Timestamp joined = last_acks().at("busy");
  ASSERT_TRUE(eventually([&] { return std::chrono::system_clock::now() > joined + 200ms; }));
  reader.ack();
  const auto before = last_acks();
  ASSERT_EQ(before.size(), 2);
  restart_broker({"--session-timeout", "1s"});
  ASSERT_TRUE(eventually([&] { return last_acks().size() == 2; }));
  EXPECT_EQ(last_acks(), before);

  broker->signal(SIGSTOP);
  const Timestamp given_up = std::chrono::system_clock::now() + 2s;
  ASSERT_TRUE(eventually([&] { return std::chrono::system_clock::now() > given_up; }));
  broker->signal(SIGCONT);
  ASSERT_TRUE(eventually([&] {
    const auto readers = admin().describe_group("g").readers;
    return std::ranges::count_if(readers, [&](const GroupMember& one) {
             return one.client.connected_at > given_up;
           }) == 2;
  }));
  EXPECT_EQ(last_acks(), before);
}

TEST_F(Operating, PartitionWithNoPositionHasNoLag) {
  admin().create_topic("t", {.partitions = 2});
  for (const std::uint32_t partition : {0, 1})
    writer().write_record({.value = "x", .partition = partition});
  const GroupInfo group = admin().reset_group("g", From::start(), {.topic = "t", .partition = 0});
  EXPECT_TRUE(group.partitions.at(0).has_position);
  EXPECT_FALSE(group.partitions.at(1).has_position);
  EXPECT_EQ(group.lag(), 1);
  EXPECT_EQ(group.partitions.at(1).lag_time, 0s);
}

TEST_F(Operating, LagInTimeIsTheAgeOfTheFirstUnreadRecordAlsoOnceItIsMerged) {
  const auto now = [] { return std::chrono::system_clock::now(); };
  const auto waiting_since = [&](const std::string& group, Offset position) {
    const GroupInfo info = admin().reset_group(group, From::offset(position), {.topic = "t"});
    return info.described_at - info.lag_time();
  };
  StreamWriter small = writer();
  const auto commit_some = [&] {
    for (const std::string& value : numbered(0, 40)) {
      small.write_record(value);
      small.commit();
    }
  };
  commit_some();
  // The broker reads a merged batch only if it spans a second.
  const Timestamp between = now() + 1100ms;
  ASSERT_TRUE(eventually([&] { return now() > between; }));
  commit_some();
  small.close();
  const Timestamp unmerged = waiting_since("before", 40);
  EXPECT_GT(unmerged, between);
  EXPECT_LT(waiting_since("before", 39), between);
  admin().compact_topic("t");
  EXPECT_EQ(waiting_since("after", 40), unmerged);
  EXPECT_EQ(admin().reset_group("after", From::end()).lag_time(), 0s);
}

TEST_F(Operating, EvictedMemberLosesItsPartitionsForGood) {
  store(numbered(0, 3));
  StreamReader stuck = member("stuck");
  read_some(stuck, 2);
  StreamReader other = member("other");
  EXPECT_TRUE(complains(runnel({"group", "evict", "g", "nobody"}), 1, "has no member 'nobody'"));
  EXPECT_EQ(runnel({"group", "evict", "g", "stuck"}).status, 0);
  EXPECT_EQ(read_some(other, 3), numbered(0, 3));
  EXPECT_TRUE(fails_with(ErrorCode::fenced, [&] { read_all(stuck); }, "evicted this member"));
  EXPECT_TRUE(fails_with(ErrorCode::fenced, [&] { stuck.ack(); }));
  store({"x"}, {}, "another");
  EXPECT_TRUE(fails_with(ErrorCode::fenced, [&] { stuck.subscribe("another"); }));
  EXPECT_EQ(admin().describe_group("g").members, 1);
  EXPECT_THAT(broker->err(), HasSubstr("evicted member"));
}

TEST_F(Operating, LiveGroupForgetsATopicThatItNoLongerReads) {
  store(numbered(0, 3), {}, "old");
  store({"one"});
  admin().reset_group("g", From::start(), {.topic = "old"});
  const StreamReader reader = member("live");
  EXPECT_TRUE(
      complains(runnel({"group", "forget", "g", "--topic", "t"}), 1, "is reading topic 't'"));
  EXPECT_EQ(runnel({"group", "forget", "g", "--topic", "old"}).status, 0);
  restart_broker();
  EXPECT_EQ(admin().describe_group("g").lag(), 1);
  EXPECT_TRUE(complains(runnel({"group", "forget", "g", "--topic", "old"}), 1, "has no position"));
}

TEST_F(Operating, HookHearsOfPartitionsBeforeTheirRecordsAndCanAckThoseThatGo) {
  admin().create_topic("t", {.partitions = 2});
  for (const std::uint32_t partition : {0, 1})
    writer().write_record({.value = "x", .partition = partition});
  std::vector<std::pair<std::size_t, std::size_t>> changes;
  std::optional<StreamReader> first;
  first = member("first", {.on_assignment = [&](const AssignmentChange& change) {
                   changes.emplace_back(change.gained.size(), change.lost.size());
                   if (!change.lost.empty()) first->ack();
                 }});
  read_some(*first, 2);
  EXPECT_THAT(changes, ElementsAre(std::pair{2, 0}));
  StreamReader second = member("second");
  ASSERT_TRUE(
      eventually([&] { return first->poll(0s).empty() && second.assignment().size() == 1; }));
  EXPECT_THAT(changes, ElementsAre(std::pair{2, 0}, std::pair{0, 1}));
  EXPECT_EQ(admin().describe_group("g").lag(), 0);
}

TEST_F(Operating, BookmarkMovesWithItsRecordsAndOnlyFromWhereItIs) {
  Producer producer{address};
  AtomicWriter first = producer.open_atomic({"t"});
  AtomicWriter second = producer.open_atomic({"t"});
  const auto ship = [](AtomicWriter& writer, const std::string& line) {
    writer.write_record("t", line);
    writer.set_bookmark("file", line);
    writer.commit();
  };
  EXPECT_EQ(second.bookmark("file"), "");
  ship(first, "1");
  EXPECT_TRUE(
      fails_with(ErrorCode::conflict, [&] { ship(second, "1"); }, "another writer has moved"));
  restart_broker();
  EXPECT_EQ(second.bookmark("file"), "1");
  ship(second, "2");
  EXPECT_THAT(stored(), ElementsAre("1", "2"));
  second.set_bookmark("file", "with no record");
  second.commit();
  restart_broker();
  EXPECT_EQ(first.bookmark("file"), "with no record");
}

}  // namespace
}  // namespace runnel::test
