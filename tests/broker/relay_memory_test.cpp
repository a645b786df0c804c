// The one bound on what the relay holds for all of its connections.
#include <poll.h>

#include <deque>
#include <future>

#include "broker/net/relay_room.h"
#include "stream/os/loop_thread.h"
#include "tests/support/certificate.h"
#include "tests/support/raw_client.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

class RelayMemory : public StreamTest {
 protected:
  static constexpr int reads_each = 5;

  void SetUp() override { start_broker({"--session-timeout", "1h"}); }

  [[nodiscard]] std::string token() const { return read_file(data() / "token"); }

  /// A client that asks for 10 MiB of the topic's segment, and has read none of it.
  void add_greedy_reader() {
    const std::uint64_t id = random_id();
    RawClient& main = mains.emplace_back(address, token(), wire::Purpose::Relayed, id);
    wire::RegisterConsumerT subscribe;
    subscribe.start = std::make_unique<wire::LocateT>(
        wire::LocateT{.topic = main.ask(wire::DescribeTopicT{.name = "t"}).AsTopicState()->key});
    main.ask(std::move(subscribe));
    main.ask(wire::FetchT{.cursors = {{0, 0, 1, 1}}});
    const wire::ReadSegmentT read{.segment = std::stoul(segment_files().at(0).stem()),
                                  .bytes = wire::max_payload_bytes};
    const RawClient& line = lines.emplace_back(address, token(), wire::Purpose::Files, id);
    for (int count = 0; count < reads_each; ++count)
      line.socket.send(wire::encode(1, wire::wrap(read)));
  }

  static void side_by_side(std::size_t count, const std::function<void(std::size_t)>& work) {
    std::vector<std::future<void>> running(count);
    for (std::size_t index = 0; index < count; ++index)
      running[index] = std::async(std::launch::async, work, index);
    for (auto& one : running) one.get();
  }

  static int await(const RawClient& line, short events) {
    pollfd wanted{line.socket.fd(), events, 0};
    EXPECT_EQ(::poll(&wanted, 1, std::chrono::milliseconds{patience}.count()), 1);
    return wanted.revents;
  }

  void expect_bounded_memory() const {
    // A sanitizer's own memory hides the broker's.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    const std::string status = read_file(fmt::format("/proc/{}/status", broker->pid()));
    EXPECT_LT(std::stoul(status.substr(status.find("VmHWM:") + 6)) * 1_KiB, 220_MiB);
#endif
  }

  std::deque<RawClient> mains;
  std::deque<RawClient> lines;
};

TEST_F(RelayMemory, SlowReadersWaitTheirTurnAndAllGetTheirBytes) {
  store({std::string(3_MiB, 'x')});
  for (int count = 0; count < 80; ++count) add_greedy_reader();
  // One that has to wait is pinged meanwhile.
  for (const RawClient& line : lines) await(line, POLLIN);
  side_by_side(lines.size(), [&](std::size_t index) {
    for (int count = 0; count < reads_each; ++count) {
      const wire::Message answer = lines[index].next_answer();
      ASSERT_NE(answer.AsTransferred(), nullptr);
      EXPECT_EQ(answer.AsTransferred()->bytes, wire::max_payload_bytes);
    }
  });
  expect_bounded_memory();
}

TEST_F(RelayMemory, SlowWritersWaitTheirTurnAndAllGetAnAnswer) {
  const std::string request =
      wire::encode(1, wire::wrap(wire::WriteSegmentT{}), wire::max_payload_bytes) +
      std::string(wire::max_payload_bytes, 'x');
  std::vector<std::string_view> unsent(200, request);
  while (lines.size() < unsent.size()) lines.emplace_back(address, token(), wire::Purpose::Files);
  // Each sends all but its last byte, or what it can until the relay's first ping.
  side_by_side(lines.size(), [&](std::size_t index) {
    std::string_view& rest = unsent[index];
    while (rest.size() > 1 && await(lines[index], POLLIN | POLLOUT) != POLLIN) {
      const ssize_t sent =
          ::send(lines[index].socket.fd(), rest.data(), rest.size() - 1, MSG_DONTWAIT);
      ASSERT_GT(sent, 0);
      rest.remove_prefix(sent);
    }
    await(lines[index], POLLIN);
  });
  side_by_side(lines.size(), [&](std::size_t index) {
    lines[index].socket.send(unsent[index]);
    const wire::Message answer = lines[index].next_answer();
    ASSERT_NE(answer.AsFailure(), nullptr);
    EXPECT_EQ(answer.AsFailure()->code, raw(ErrorCode::not_granted));
  });
  expect_bounded_memory();
}

TEST_F(RelayMemory, ClientsThatPingAndNeverReadCannotKeepItFromOthers) {
  restart_broker({"--session-timeout", "3s"});
  const Strings values{std::string(3_MiB, 'x')};
  store(values);
  std::chrono::steady_clock::time_point pinged;
  const auto ping_all = [&, ping = wire::encode(0, wire::wrap(wire::PingT{}))] {
    // A flood of pings would keep a slow broker from all else.
    if (std::chrono::steady_clock::now() < pinged + 100ms) return;
    pinged = std::chrono::steady_clock::now();
    for (const auto* clients : {&mains, &lines}) {
      for (const RawClient& client : *clients)
        ::send(client.socket.fd(), ping.data(), ping.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    }
  };
  for (int count = 0; count < 80; ++count, ping_all()) add_greedy_reader();
  Process other{command({"consume", "t", "--access", "relayed", "--reconnect-timeout", "1h"})};
  EXPECT_TRUE(eventually([&] {
    ping_all();
    return !other.running() && broker->err().find("does not read its answers") != std::string::npos;
  }));
  EXPECT_TRUE(other.finish().out == as_lines(values)) << other.err();
}

TEST_F(RelayMemory, ManyWritersAndReadersOverTlsAllFinish) {
  const Certificate certificate{scratch() / "broker", "IP:" + Address::parse(address).host};
  restart_broker(
      {"--tls-cert", certificate.file, "--tls-key", certificate.key, "--session-timeout", "1h"});
  const ClientOptions options{.access = Access::relayed, .tls_ca = certificate.file};
  side_by_side(16, [&](std::size_t index) {
    const std::string topic = std::to_string(index);
    const std::string value(12_MiB, static_cast<char>('a' + index));
    Producer{address, options}.publish(topic, {}, value);
    EXPECT_TRUE((Consumer{address, options}.open_topic(topic).read_record().value == value));
  });
  EXPECT_THAT(broker->err(), testing::Not(HasSubstr("closing the connection")));
}

TEST(RelayRoom, LargeWishIsNotPassedByLaterOnesAndHalfIsKeptForThoseWithNone) {
  using broker::RelayRoom;
  const auto loop = LoopThread::start(IoBackend::pwrite);
  const auto room = std::make_shared<RelayRoom>(*loop, 100);
  std::map<char, std::shared_ptr<RelayRoom::Account>> accounts;
  std::multimap<char, RelayRoom::Allotment> allotments;
  const auto holders_after = [&](const Task& step) {
    return loop->await<std::string>([&](const auto& done) {
      step();
      // Behind whatever the step has posted.
      loop->post([&allotments, done] {
        std::string holders;
        for (const auto& [who, allotment] : allotments) holders += who;
        done(holders);
      });
    });
  };
  const auto ask = [&](char who, std::size_t bytes) {
    return holders_after([&] {
      const auto keep = [&allotments, who](const RelayRoom::Allotment& allotment) {
        if (allotment) allotments.emplace(who, allotment);
      };
      if (!accounts[who]) accounts[who] = std::make_shared<RelayRoom::Account>();
      keep(room->take(accounts[who], bytes, keep));
    });
  };
  EXPECT_EQ(ask('a', 40), "a");
  EXPECT_EQ(ask('a', 20), "a");
  EXPECT_EQ(ask('b', 30), "ab");
  EXPECT_EQ(ask('c', 50), "ab");
  EXPECT_EQ(ask('d', 1), "ab");
  EXPECT_EQ(holders_after([&] { allotments.erase('a'); }), "abc");
  EXPECT_EQ(holders_after([&] { allotments.erase('b'); }), "acd");
  loop->stop();
}

}  // namespace
}  // namespace runnel::test
