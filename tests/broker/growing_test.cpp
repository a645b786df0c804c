// More partitions for a live topic, defaults for new ones, and the cap on the store.
#include "tests/support/raw_socket.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

class MorePartitions : public StreamTest {
 protected:
  /// Until the writer has heard that there is such a partition.
  static void write_to(std::uint32_t partition, const std::function<void(const Record&)>& write) {
    EXPECT_TRUE(eventually([&] {
      return !fails_with(ErrorCode::out_of_range, [&] {
        write({.value = std::to_string(partition), .partition = partition});
      });
    }));
  }
};

TEST_F(MorePartitions, WritersReadersAndGroupsCarryOn) {
  StreamWriter out = writer({.partitions = 2});
  AtomicWriter atomic = Producer{address}.open_atomic({"t"});
  Producer publisher{address};
  publisher.publish("t", {}, "before");
  StreamReader plain = reader({.from = From::end(), .until = Until::never});
  StreamReader member = reader({.group = "live", .from = From::end(), .until = Until::never});
  StreamReader chooser = reader({.from = From::end(), .until = Until::never, .partitions = {1}});
  reader({.group = "away", .from = From::end(), .until = Until::never}).close();

  EXPECT_EQ(runnel({"topic", "alter", "t", "--partitions", "5"}).status, 0);
  publisher.publish_all("t", std::array{Record{.value = "2", .partition = 2}});
  write_to(3, [&](const Record& record) { out.write_record(record); });
  write_to(4, [&](const Record& record) { atomic.write_record("t", record); });
  out.write_record({.value = "1", .partition = 1});
  out.commit();
  atomic.commit();

  StreamReader returned = reader({.group = "away", .from = From::end(), .until = Until::never});
  for (StreamReader* in : {&plain, &member, &returned})
    EXPECT_THAT(read_some(*in, 4), testing::UnorderedElementsAre("1", "2", "3", "4"));
  EXPECT_THAT(read_some(chooser, 1), ElementsAre("1"));
  EXPECT_EQ(chooser.assignment().size(), 1);
  EXPECT_TRUE(fails_with(
      ErrorCode::conflict, [&] { admin().alter_topic("t", {.partitions = 4}); }, "only be added"));
}

TEST_F(MorePartitions, ExclusiveWriterAndReaderCarryOnAcrossARestart) {
  StreamWriter out = writer({.flush_bytes = 1, .exclusive = true});
  write_all(out, numbered(0, 100));
  out.commit();
  StreamReader in = reader({.from = From::end(), .until = Until::never});
  admin().alter_topic("t", {.partitions = 3});
  restart_broker();
  for (int round = 0; round < 20; ++round) {
    write_to(2, [&](const Record& record) { out.write_record(record); });
    out.commit();
    EXPECT_EQ(in.read_record().offset, round);
  }
  EXPECT_EQ(stored().size(), 120);
}

class StoreRules : public StreamTest {};

TEST_F(StoreRules, DefaultsFillInWhatIsNotNamedAndSpareQueues) {
  restart_broker({"--default-partitions", "4", "--default-retain-age", "7d",
                  "--default-retain-bytes", "1GiB", "--default-compression", "lz4"});
  store({"x"});
  const TopicInfo made = admin().describe_topic("t");
  EXPECT_EQ(
      std::tuple(made.partitions.size(), made.retain_age, made.retain_bytes, made.compression),
      std::tuple(4U, 7 * 24h, 1_GiB, Compression::lz4));
  const TopicInfo named = admin().create_topic("named", {.partitions = 2, .retain_age = 0ms});
  EXPECT_EQ(std::tuple(named.partitions.size(), named.retain_age, named.retain_bytes),
            std::tuple(2U, 0ms, 1_GiB));
  const TopicInfo queue = admin().create_topic("queues/q");
  EXPECT_EQ(std::tuple(queue.partitions.size(), queue.retain_age), std::tuple(1U, 0ms));
}

TEST_F(StoreRules, WithoutAutoCreationOnlyAskingMakesATopic) {
  restart_broker({"--auto-create", "off"});
  EXPECT_TRUE(complains(runnel({"produce", "t"}, "x\n"), 1, "makes none on first use"));
  Producer producer{address};
  EXPECT_TRUE(fails_with(ErrorCode::unknown_topic, [&] { producer.publish("t", {}, "x"); }));
  EXPECT_TRUE(fails_with(ErrorCode::unknown_topic, [&] { producer.open_atomic({"t"}); }));
  EXPECT_THAT(admin().list_topics(), IsEmpty());
  admin().create_topic("t");
  EXPECT_EQ(runnel({"produce", "t"}, "x\n").status, 0);
}

TEST_F(StoreRules, CapStopsTheRunawayTopicAndNotASmallOne) {
  restart_broker({"--max-bytes", "4MiB"});
  for (const bool exclusive : {false, true}) {
    StreamWriter runaway = writer({.exclusive = exclusive});
    const auto write = [&] {
      runaway.write_record(std::string(30_KiB, 'x'));
      runaway.commit();
    };
    EXPECT_TRUE(fails_with(
        ErrorCode::disk_full,
        [&] {
          for (int count = 0; count < 200; ++count) write();
        },
        "its cap of"));
    EXPECT_THAT(admin().describe_topic("t").bytes,
                testing::AllOf(testing::Gt(3500_KiB), testing::Lt(4_MiB)));
    EXPECT_EQ(stored().size(), runaway.committed_records());
    store(numbered(0, 1000), {}, "small");
    admin().clean_topic("t");
    runaway.close();
    EXPECT_EQ(stored().size(), 1);
    admin().clean_topic("t");
  }
  EXPECT_EQ(stored("small").size(), 2000);
}

TEST_F(StoreRules, PeersOfDifferentProtocolsSayWhichToUpgrade) {
  const RawSocket old_client = RawSocket::connect(address);
  old_client.send({"RUNNEL\1\0", 8});
  EXPECT_THAT(old_client.receive_until_closed(), HasSubstr("the client speaks version 1"));
  EXPECT_TRUE(eventually(
      [&] { return broker->err().find("upgrade the other side") != std::string::npos; }));
  for (const auto& [version, advice] :
       {std::pair{'\1', "upgrade the other side"}, {'\3', "upgrade this program"}}) {
    const RawSocket other = RawSocket::bind();
    other.listen();
    Process client{{program("runnel"), "topic", "list", "--broker", other.address()}};
    const RawSocket peer = other.accept();
    peer.send(std::string{"RUNNEL"} + version + '\0');
    EXPECT_TRUE(complains(client.finish(), 1, advice));
  }
}

}  // namespace
}  // namespace runnel::test
