#include <sys/stat.h>
#include <sys/syscall.h>

#include <fstream>

#include "tests/support/segment_fixture.h"

namespace runnel::test {
namespace {

class Relay : public SegmentTest {
 protected:
  Relay() { access = Access::relayed; }
};

TEST_F(Relay, ReachesOnlySegmentsThatItWasGivenOrToldOf) {
  const SegmentName foreign = foreign_segment();
  const std::string before = read_file(path_of(foreign));
  EXPECT_TRUE(fails_with(ErrorCode::not_granted, [&] { read(foreign, {}, 8); }));
  EXPECT_TRUE(fails_with(ErrorCode::not_granted, [&] { create_with(foreign, "mine"); }));
  const SegmentName invented{foreign.topic, SegmentId{999}};
  EXPECT_TRUE(fails_with(ErrorCode::not_granted, [&] { create_with(invented, "mine"); }));

  announced_segment();
  EXPECT_EQ(read(foreign, {}, 8), "RUNNELSG");
  EXPECT_TRUE(fails_with(ErrorCode::not_granted, [&] { create_with(foreign, "mine"); }));
  EXPECT_EQ(read_file(path_of(foreign)), before);
  EXPECT_FALSE(exists(path_of(invented)));
}

// Such a file would be unknown to the catalog, and would stop the next start.
TEST_F(Relay, DoesNotCreateTheSegmentOfAWriterThatHasClosed) {
  const SegmentName name = new_segment();
  client->request(identity.request<wire::DeregisterProducerT>());
  EXPECT_TRUE(fails_with(ErrorCode::not_granted, [&] { create_with(name, "late"); }));
  EXPECT_THAT(segment_files(), IsEmpty());
}

TEST_F(Relay, CommitsGoOnWhileItsFileIoIsStuck) {
  const SegmentName name = announced_segment();
  std::filesystem::remove(path_of(name));
  // Opening a pipe waits for its other end.
  ASSERT_EQ(::mkfifo(path_of(name).c_str(), S_IRWXU), 0);
  auto stuck = std::async(std::launch::async, [&] { return read(name, {}, 1); });
  const auto is_stuck = [&] {
    return std::ranges::any_of(
        std::filesystem::directory_iterator{fmt::format("/proc/{}/task", broker->pid())},
        [](const auto& task) {
          return read_file(task.path() / "syscall").starts_with(std::to_string(SYS_openat) + ' ');
        });
  };
  EXPECT_TRUE(eventually(is_stuck));
  Producer direct{address, {.access = Access::direct}};
  EXPECT_EQ(direct.publish("t", {}, "meanwhile").offset, 1);
  EXPECT_TRUE(is_stuck());
  std::ofstream{path_of(name)}.close();
  stuck.wait();
}

TEST_F(Relay, ReaderThatIsFarBehindCarriesOnAfterABrokerRestart) {
  const Strings values = numbered(0, 3000);
  store(values, {.segment_bytes = 4_KiB});
  StreamReader in = Consumer{address, {.access = Access::relayed}}.open_topic(
      "t", {.until = Until::current_end, .read_ahead_bytes = 1});
  Strings seen = read_some(in, 10);
  for (int restart = 0; restart < 2; ++restart) restart_broker();
  std::ranges::copy(read_all(in), std::back_inserter(seen));
  EXPECT_EQ(seen, values);
}

}  // namespace
}  // namespace runnel::test
