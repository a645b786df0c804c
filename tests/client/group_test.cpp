#include <csignal>
#include <sstream>

#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

class Groups : public StreamTest {
 protected:
  [[nodiscard]] GroupInfo group() const { return admin().describe_group("g"); }

  /// Whether this many members hold all the partitions in even shares.
  [[nodiscard]] bool settled(std::size_t members) const {
    if (admin().list_groups().empty()) return false;
    const GroupInfo info = group();
    std::map<std::string, std::size_t> shares;
    for (const GroupPartition& partition : info.partitions) ++shares[partition.member];
    return info.members == members && shares.size() == members && !shares.contains("") &&
           std::ranges::all_of(shares, [&](const auto& share) {
             return share.second - info.partitions.size() / members <= 1;
           });
  }

  void store_in_each_partition(std::uint32_t partitions, const Strings& values) const {
    StreamWriter out = writer({.partitions = partitions, .flush_interval = 1h});
    for (std::uint32_t partition = 0; partition < partitions; ++partition) {
      for (const std::string& value : values)
        out.write_record({.value = value, .partition = partition});
    }
  }
};

TEST_F(Groups, Fault20_MembersJoinLeaveAndDieUnderEightProducerThreads) {
  admin().create_topic("t", {.partitions = 16});
  const auto log = scratch() / "log";
  write_file(log, "");
  std::array producers{Process{{program("test-actor"), "produce", address, "a"}},
                       Process{{program("test-actor"), "produce", address, "b"}}};
  std::map<std::string, std::unique_ptr<Process>> members;
  // A name says how the member will go.
  for (const std::string name : {"leaves1", "leaves2", "dies1", "leaves1", "leaves3", "stays1",
                                 "dies1", "dies2", "leaves2", "dies2", "stays2", "leaves3"}) {
    if (const auto going = members.extract(name)) {
      going.mapped()->signal(name.starts_with("dies") ? SIGKILL : SIGTERM);
      EXPECT_EQ(going.mapped()->finish().status, name.starts_with("dies") ? -SIGKILL : 0)
          << going.mapped()->err();
    } else {
      members[name] =
          std::make_unique<Process>(Strings{program("test-actor"), "member", address, name, log});
    }
    ASSERT_TRUE(eventually([&] { return settled(members.size()); })) << name;
    const auto size = file_size(log);
    ASSERT_TRUE(eventually([&] { return file_size(log) > size + 50'000; }));
  }
  std::map<std::string, std::size_t> written;
  for (Process& producer : producers) {
    producer.signal(SIGTERM);
    std::istringstream counts{producer.finish().out};
    for (std::string key; counts >> key;) counts >> written[key];
  }
  ASSERT_EQ(written.size(), 128);
  ASSERT_TRUE(eventually([&] {
    return std::ranges::all_of(group().partitions,
                               [](const auto& entry) { return entry.lag == 0; });
  }));

  std::map<std::string, Strings> read_by;
  std::istringstream lines{read_file(log)};
  std::string member;
  std::string key;
  for (std::size_t number = 0; lines >> member >> key >> number;) {
    Strings& readers = read_by[key];
    ASSERT_LE(number, readers.size()) << key << " is out of order";
    if (number == readers.size()) readers.emplace_back("dies before anyone has read it");
    ASSERT_THAT(readers[number], testing::StartsWith("dies"))
        << member << " repeats " << key << ' ' << number;
    readers[number] = member;
  }
  for (const auto& [name, count] : written) EXPECT_EQ(read_by[name].size(), count) << name;
}

TEST_F(Groups, Fault20_SlowMemberStaysAliveAndHandsOverOnlyOnceItComesBack) {
  restart_broker({"--session-timeout", "1s"});
  store_in_each_partition(2, numbered(0, 4));
  StreamReader slow = reader({.group = "g", .until = Until::never});
  ASSERT_EQ(slow.poll("t", 0, patience, 1).size(), 1);
  ASSERT_EQ(slow.poll("t", 1, patience, 1).size(), 1);
  StreamReader eager = reader({.group = "g", .until = Until::never});
  EXPECT_TRUE(eager.poll(2500ms).empty());
  EXPECT_EQ(slow.assignment().size(), 2);
  EXPECT_EQ(read_some(slow, 3), numbered(1, 4));
  EXPECT_EQ(read_some(eager, 3), numbered(1, 4));
}

TEST_F(Groups, ManualMemberHandsOverOnlyOnceItHasAcked) {
  store_in_each_partition(2, numbered(0, 3));
  StreamReader old = reader({.group = "g", .until = Until::never, .ack_mode = AckMode::manual});
  read_some(old, 6);
  StreamReader fresh = reader({.group = "g", .until = Until::never});
  EXPECT_TRUE(old.poll(50ms).empty());
  EXPECT_THAT(fresh.assignment(), IsEmpty());
  old.ack();
  EXPECT_TRUE(old.poll(0s).empty());
  store_in_each_partition(2, {"later"});
  EXPECT_EQ(fresh.read_record().value, "later");
  EXPECT_EQ(old.read_record().value, "later");
}

TEST_F(Groups, Fault20_GroupSettlesAfterASeekBackAndUnderTrailingAcks) {
  store_in_each_partition(2, numbered(0, 3));
  const ReaderOptions manual{.group = "g", .until = Until::never, .ack_mode = AckMode::manual};
  StreamReader old = reader(manual);
  for (int pass = 0; pass < 2; ++pass) {
    old.seek("t", From::start());
    read_some(old, 6);
    old.ack();
  }
  std::ignore = old.poll(0s);
  std::optional fresh = reader(manual);
  EXPECT_TRUE(eventually([&] { return settled(2); }));
  fresh.reset();

  store_in_each_partition(2, numbered(0, 100));
  std::array<Records, 2> behind;
  const auto read_then_ack_the_one_before = [&] {
    for (const std::uint32_t partition : {0, 1}) {
      for (const RecordView& record :
           std::exchange(behind.at(partition), old.poll("t", partition, 20ms, 1)))
        old.ack(record);
    }
  };
  ASSERT_TRUE(eventually(
      [&] { return read_then_ack_the_one_before(), !behind[0].empty() && !behind[1].empty(); }));
  fresh = reader(manual);
  ASSERT_TRUE(eventually([&] { return read_then_ack_the_one_before(), settled(2); }));
  for (const GroupPartition& partition : group().partitions) EXPECT_GT(partition.lag, 0);
}

TEST_F(Groups, PollingToTheEndStoresAllAndASeekAloneStoresNothing) {
  store(numbered(0, 10));
  for (StreamReader in = reader({.group = "g"}); !in.ended();) std::ignore = in.poll(patience);
  EXPECT_EQ(group().partitions[0].position, 10);
  reader({.group = "g", .ack_mode = AckMode::manual}).seek("t", From::start());
  EXPECT_EQ(group().partitions[0].position, 10);
}

TEST_F(Groups, EvictedMemberIsRefusedEvenWithNothingNewRead) {
  restart_broker({"--session-timeout", "1s"});
  store({"input"});
  Process paused{{program("test-actor"), "late", address, "commit_again"}};
  ASSERT_TRUE(eventually([&] { return paused.out() == "waiting\n"; }));
  paused.stop();
  StreamReader heir = reader({.group = "g", .until = Until::never});
  ASSERT_TRUE(eventually([&] { return !heir.assignment().empty(); }));
  paused.resume();
  EXPECT_THAT(paused.finish().err, HasSubstr("failed: this member"));
  EXPECT_THAT(stored("out"), ElementsAre("input"));
}

class Evicted : public Groups, public testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(Groups, Evicted, testing::Values("ack", "commit"),
                         [](const auto& how) { return how.param; });

TEST_P(Evicted, Fault20_PausedMemberIsRefused) {
  restart_broker({"--session-timeout", "1s"});
  store(numbered(0, 5));
  Process paused{{program("test-actor"), "late", address, GetParam()}};
  ASSERT_TRUE(eventually([&] { return paused.out() == "waiting\n"; }));
  paused.stop();
  StreamReader heir = reader({.group = "g", .until = Until::never, .ack_mode = AckMode::manual});
  EXPECT_EQ(read_some(heir, 2), numbered(0, 2));
  heir.ack();
  paused.resume();
  const Finished result = paused.finish();
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err,
              HasSubstr("failed: this member of group 'g' no longer holds partition 0"));
  EXPECT_EQ(group().partitions[0].position, 2);
  EXPECT_THAT(stored("out"), IsEmpty());
}

TEST_F(Groups, MembersKeepTheirPartitionsAcrossABrokerRestart) {
  admin().create_topic("t", {.partitions = 4});
  const ReaderOptions options{.group = "g", .until = Until::never, .ack_mode = AckMode::manual};
  std::array members{reader(options), reader(options)};
  ASSERT_TRUE(eventually([&] { return settled(2); }));
  for (const std::string value : {"before", "after"}) {
    store_in_each_partition(4, {value});
    for (StreamReader& member : members)
      EXPECT_THAT(read_some(member, 2), ElementsAre(value, value));
    restart_broker();
  }
  for (StreamReader& member : members) member.ack();
  for (const GroupPartition& partition : group().partitions) EXPECT_EQ(partition.position, 2);
}

TEST_F(Groups, AdminShowsLagAndResetsOnlyAStoppedGroup) {
  store_in_each_partition(2, numbered(0, 10));
  StreamReader member = reader({.group = "g", .partitions = {1}});
  read_some(member, 4);
  member.ack();
  const GroupInfo info = group();
  EXPECT_EQ(info.members, 1);
  EXPECT_FALSE(info.partitions[0].has_position);
  EXPECT_EQ(info.partitions[0].lag, 0);
  EXPECT_EQ(info.partitions[0].member, "");
  EXPECT_EQ(info.partitions[1].lag, 6);
  EXPECT_TRUE(fails_with(
      ErrorCode::conflict, [&] { admin().reset_group("g", From::start()); }, "stop them first"));
  EXPECT_TRUE(fails_with(ErrorCode::conflict, [&] { admin().delete_group("g"); }));
  member.close();

  admin().reset_group("g", From::end());
  admin().reset_group("g", From::offset(9), {.partition = 0});
  EXPECT_TRUE(fails_with(
      ErrorCode::out_of_range, [&] { admin().reset_group("g", From::offset(11)); },
      "past the end"));
  StreamReader again = reader({.group = "g"});
  EXPECT_THAT(read_all(again), ElementsAre("record 9"));
  again.close();
  admin().delete_group("g");
  restart_broker();
  EXPECT_TRUE(fails_with(ErrorCode::unknown_group, [&] { std::ignore = group(); }, "'g'"));
}

}  // namespace
}  // namespace runnel::test
