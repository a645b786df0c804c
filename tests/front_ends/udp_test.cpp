#include <sched.h>

#include <csignal>

#include "tests/support/raw_socket.h"
#include "tests/support/skip.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

class Udp : public StreamTest {
 protected:
  void SetUp() override { start_broker({"--udp", "127.0.0.1:0", "--max-topics", "3"}); }
  [[nodiscard]] RawSocket sender() const {
    return RawSocket::connect(printed_address("UDP"), SOCK_DGRAM);
  }
  [[nodiscard]] bool has_logged(const std::string& text) const {
    return eventually([&] { return broker->err().find(text) != std::string::npos; });
  }
  [[nodiscard]] std::uint64_t records() const {
    std::uint64_t count = 0;
    for (const TopicInfo& topic : admin().list_topics()) count += topic.partitions[0].end_offset;
    return count;
  }
};

TEST_F(Udp, DatagramBecomesARecordAndIsStoredByACleanStop) {
  const std::string large(65'000, 'x');
  const RawSocket out = sender();
  for (const std::string& text :
       Strings{"t two words\n", "t ", std::string{"t \0\xff\n\n", 6}, "t " + large})
    out.send(text);
  broker->signal(SIGTERM);
  EXPECT_EQ(broker->finish().status, 0);
  start_broker();
  EXPECT_THAT(stored(), ElementsAre("two words", "", std::string{"\0\xff\n", 3}, large));
}

TEST_F(Udp, Fault23_BadDatagramsAreCountedAndLoggedAtABoundedRate) {
  const RawSocket out = sender();
  for (int round = 0; round < 20; ++round) {
    for (const char* text : {"", "nospace", " x", "a//b x", "a/+ x", "\x1b[2J x"}) out.send(text);
  }
  for (const char* text : {"a 1", "b 1", "c 1", "d 1"}) out.send(text);
  ASSERT_TRUE(has_logged("120 malformed, 0 refused, 1 dropped"));
  EXPECT_THAT(broker->err(), HasSubstr("limit of 3 topics"));
  EXPECT_LT(split_lines(broker->err()).size(), 20);
  EXPECT_TRUE(eventually([&] { return records() == 3; }));
}

TEST_F(Udp, DeletedTopicIsMadeAgain) {
  sender().send("t old");
  ASSERT_TRUE(eventually([&] { return records() == 1; }));
  admin().delete_topic("t");
  sender().send("t new");
  ASSERT_TRUE(eventually([&] { return records() == 1; }));
  EXPECT_THAT(stored(), ElementsAre("new"));
}

TEST_F(Udp, MoreTopicsThanOpenFilesAreStoredWholeAndInOrder) {
  broker->kill();
  Strings words = broker_command();
  words.insert(words.begin(), {"prlimit", "--nofile=96"});
  words.insert(words.end(), {"--udp", "127.0.0.1:0"});
  broker = std::make_unique<Process>(words);
  ASSERT_TRUE(eventually([&] { return !printed_address("UDP").empty(); }));
  const RawSocket out = sender();
  for (std::uint64_t round = 0; round < 3; ++round) {
    for (int topic = 0; topic < 150; ++topic) out.send(fmt::format("s/{} record {}", topic, round));
    ASSERT_TRUE(eventually([&] { return records() == 150 * (round + 1); })) << broker->err();
  }
  EXPECT_EQ(stored("s/77"), numbered(0, 3));
  EXPECT_EQ(stored("s/*").size(), 450);
}

TEST_F(Udp, BeyondLoopbackOnlyNamedNetworksMaySend) {
  broker->kill();
  Strings words = broker_command();
  words.insert(words.end(), {"--udp", "0.0.0.0:0"});
  EXPECT_TRUE(complains(run(words), 2, "--udp-allow"));
  words.insert(words.end(), {"--udp-allow", "10.0.0.0/99"});
  EXPECT_TRUE(complains(run(words), 2, "not a network"));

  if (::unshare(CLONE_NEWNET) != 0)
    return skip_outside_ci("this machine allows no network namespace");
  ASSERT_EQ(run({"ip", "-batch", "-"},
                "link set lo up\naddress add 10.1.0.1/32 dev lo\naddress add 10.2.0.1/32 dev lo\n")
                .status,
            0);
  start_broker({"--udp", "0.0.0.0:7451", "--udp-allow", "192.0.2.1,10.1.0.0/16"});
  RawSocket::connect("10.2.0.1:7451", SOCK_DGRAM).send("t stranger");
  RawSocket::connect("10.1.0.1:7451", SOCK_DGRAM).send("t friend");
  ASSERT_TRUE(has_logged("1 refused"));
  ASSERT_TRUE(eventually([&] { return records() == 1; }));
  EXPECT_THAT(stored(), ElementsAre("friend"));
}

}  // namespace
}  // namespace runnel::test
