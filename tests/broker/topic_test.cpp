#include <fcntl.h>
#include <runnel/broker_server.h>

#include <boost/json.hpp>

#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

using Topics = StreamTest;

TEST_F(Topics, AlterLastsAndReachesAnOpenWriter) {
  admin().create_topic("t", {.partitions = 2, .segment_bytes = 4_KiB});
  StreamWriter out = writer();
  admin().alter_topic("t", {.segment_bytes = 1_GiB, .retain_age = 24h});
  write_all(out, numbered(0, 2000));
  out.close();
  EXPECT_EQ(segment_files().size(), 1);
  restart_broker();
  EXPECT_EQ(admin().describe_topic("t").retain_age, 24h);
  EXPECT_TRUE(fails_with(
      ErrorCode::conflict, [&] { admin().alter_topic("t", {.partitions = 1}); }, "only be added"));
  EXPECT_TRUE(fails_with(
      ErrorCode::conflict, [&] { admin().create_topic("t", {.retain_age = 1h}); }, "retention"));
  EXPECT_TRUE(fails_with(
      ErrorCode::invalid_argument, [&] { admin().alter_topic("t", {.retain_age = -1h}); },
      "retention age"));
}

TEST_F(Topics, Fault22_DeletedAndMadeAgainUnderLiveClients) {
  Producer producer{address};
  StreamWriter out = producer.create_topic("t");
  producer.publish("t", {}, "old");
  StreamReader in = reader({.group = "g", .until = Until::never});
  EXPECT_EQ(in.read_record().value, "old");
  in.ack();

  admin().delete_topic("t");
  EXPECT_NE(admin().create_topic("t").id, out.topic().id);
  store({"new"});
  EXPECT_TRUE(
      fails_with(ErrorCode::topic_deleted, [&] { in.read_record(); }, "topic 't' was deleted"));
  out.write_record("stale");
  EXPECT_TRUE(fails_with(ErrorCode::topic_deleted, [&] { out.commit(); }, "topic 't' was deleted"));
  EXPECT_TRUE(fails_with(ErrorCode::topic_deleted, [&] { producer.publish("t", {}, "stale"); }));
  EXPECT_EQ(producer.publish("t", {}, "newer").offset, 1);

  in.subscribe("t");
  EXPECT_THAT(read_some(in, 2), ElementsAre("new", "newer"));
}

TEST_F(Topics, Fault23_AwkwardNamesAreKeptApart) {
  const Strings names{
      "..",           ".",       "a/../b", "b", "a",       "A",   "catalog.db",
      "../../escape", "'; DROP", "[a,b]",  "é", "e\u0301", "%00", std::string(255, 'x')};
  for (const std::string& name : names) {
    if (name.find(' ') != std::string::npos) {
      EXPECT_TRUE(complains(runnel({"produce", name}), 2, "not a valid topic name"));
      EXPECT_TRUE(fails_with(ErrorCode::invalid_name, [&] { admin().create_topic(name); }));
      continue;
    }
    EXPECT_EQ(runnel({"produce", name}, name).status, 0) << name;
    EXPECT_THAT(stored(name), ElementsAre(name));
    EXPECT_EQ(runnel({"consume", name, "--group", name}).out, name + "\n");
  }
  EXPECT_EQ(admin().list_topics().size(), names.size() - 1);
  EXPECT_EQ(admin().list_groups().size(), names.size() - 1);
  for (const auto& file : segment_files())
    EXPECT_EQ(file.parent_path().parent_path(), data() / "topics");
}

TEST_F(Topics, CleanAndDeleteAskOnATerminal) {
  store({"precious"});
  const auto answer = [&](const Strings& words, std::string_view typed) {
    const Descriptor terminal{::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)};
    std::array<char, 64> name{};
    EXPECT_EQ(::unlockpt(terminal.get()) + ::ptsname_r(terminal.get(), name.data(), name.size()),
              0);
    const Descriptor keyboard{::open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC)};
    EXPECT_EQ(::write(terminal.get(), typed.data(), typed.size()), typed.size());
    return run(command(words), "", [&] { ::dup2(keyboard.get(), STDIN_FILENO); });
  };
  for (const std::string verb : {"clean", "delete"}) {
    const Finished declined = answer({"topic", verb, "t"}, "\n");
    EXPECT_EQ(declined.status, 1);
    EXPECT_THAT(declined.err, HasSubstr("[y/N]"));
    EXPECT_THAT(stored(), ElementsAre("precious"));
  }
  EXPECT_EQ(answer({"topic", "clean", "t"}, "y\n").status, 0);
  EXPECT_THAT(stored(), IsEmpty());
  EXPECT_EQ(answer({"topic", "delete", "t", "--yes"}, "").status, 0);
  EXPECT_THAT(admin().list_topics(), IsEmpty());
}

TEST_F(Topics, KeysPartitionsAndGroupsFromTheCommandLine) {
  ASSERT_EQ(runnel({"topic", "create", "t", "--partitions", "31", "--retain-age", "7d"}).status, 0);
  EXPECT_THAT(runnel({"topic", "alter", "t", "--retain-age", "off", "--retain-bytes", "1G"}).out,
              testing::ContainsRegex("retention +1 GiB\n"));
  EXPECT_EQ(runnel({"produce", "t", "--key-separator", "::", "--partitioner", "java-hashcode"},
                   "a::1::2\n::no key\n")
                .status,
            0);
  EXPECT_EQ(runnel({"produce", "t", "--partition", "30"}, "named\n").status, 0);
  EXPECT_EQ(runnel({"consume", "t", "--partition", "4"}).out, "1::2\n");
  EXPECT_EQ(runnel({"consume", "t", "--partition", "30", "--from", "15m ago"}).out, "named\n");
  EXPECT_EQ(runnel({"consume", "t", "--from", "2200-01-01"}).out, "");

  store({"other"}, {}, "u");
  EXPECT_EQ(split_lines(runnel({"consume", "t", "u", "--group", "g"}).out).size(), 4);
  EXPECT_EQ(runnel({"group", "reset", "g", "--topic", "u", "--yes"}).status, 0);
  EXPECT_EQ(boost::json::parse(runnel({"group", "list", "--json"}).out).at(0).at("lag"), 1);
  EXPECT_THAT(runnel({"group", "describe", "g"}).out,
              testing::ContainsRegex("\nu +0 +0 +1 +1 +- +0 +[0-9.]+\n"));
  EXPECT_EQ(runnel({"group", "delete", "g"}).status, 0);
  EXPECT_TRUE(complains(runnel({"group", "describe", "g"}), 1, "there is no group 'g'"));
}

TEST_F(Topics, BadInputNamesItsCause) {
  admin().create_topic("t", {.partitions = 2});
  const Strings keyed{"produce", "t", "--key-separator", ":"};
  EXPECT_TRUE(complains(runnel(keyed, "k:kept\nno separator\nk:never\n"), 1,
                        "line 2 of standard input: it has no key separator ':'"));
  EXPECT_TRUE(complains(runnel({"produce", "t", "--partition", "2"}), 1, "no partition 2"));
  EXPECT_TRUE(complains(runnel({"produce", "t", "--partitioner", "murmur2"}), 2,
                        "needs --key, --key-separator"));
  EXPECT_TRUE(complains(runnel({"consume", "t", "--partition", "2"}), 1, "no partition 2"));
  EXPECT_TRUE(complains(runnel({"consume", "t", "--from", "5"}), 1, "past the end"));
  EXPECT_TRUE(complains(runnel({"consume", "t", "--from", "01/02/2026"}), 2, "a time such as"));
  EXPECT_TRUE(complains(runnel({"topic", "create", "t", "--partitions", "3"}), 1,
                        "partition count of 2, not 3"));
  EXPECT_TRUE(
      complains(runnel({"topic", "create", "u", "--partitions", "0"}), 2, "from 1 to 4096"));
  EXPECT_THAT(stored(), ElementsAre("kept"));
}

TEST(EmbeddedBus, LeavesNothingBehind) {
  EXPECT_EQ(run({program("embedded-bus")}).out, "hello\n");
  std::filesystem::path directory;
  {
    const BrokerServer bus = BrokerServer::in_memory();
    directory = bus.data_directory();
    EXPECT_EQ(Producer{bus.address()}.publish("t", {}, "x").offset, 0);
  }
  EXPECT_FALSE(exists(directory));
}

}  // namespace
}  // namespace runnel::test
