// What the relay needs of a real socket, with TLS and without.
#include "stream/io/tls.h"
#include "stream/os/loop_thread.h"
#include "tests/support/certificate.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

class RealSocket : public testing::TestWithParam<bool> {
 protected:
  void TearDown() override { loop->stop(); }

  TemporaryDirectory directory{std::filesystem::temp_directory_path(), "runnel-socket"};
  std::unique_ptr<LoopThread> loop = LoopThread::start(IoBackend::pwrite);
  std::shared_ptr<Socket> sender;
  std::shared_ptr<Socket> receiver;
  std::atomic<std::size_t> received = 0;
};
INSTANTIATE_TEST_SUITE_P(Loopback, RealSocket, testing::Bool(),
                         [](const auto& tls) { return tls.param ? "tls" : "plain"; });

TEST_P(RealSocket, SenderHoldsItsOwnerWhileTheReceiverTakesNothing) {
  const Certificate certificate{directory.path() / "own", "IP:127.0.0.1"};
  const Tls server = Tls::server(certificate.file, certificate.key);
  const Tls client = Tls::client(certificate.file);
  const auto start_sender = [&](const std::shared_ptr<Socket>& socket) {
    sender = GetParam() ? server.accept(socket, "") : socket;
    sender->start([](std::string_view) {}, [](const Error&) {});
    sender->send("!");
  };
  const auto start_receiver = [&](Result<std::shared_ptr<Socket>> socket) {
    receiver = GetParam() ? client.connect(socket.value(), "127.0.0.1") : socket.value();
    receiver->start(
        [this](std::string_view bytes) {
          if (received.fetch_add(bytes.size()) == 0) receiver->limit_reads(0);
        },
        [](const Error&) {});
  };
  loop->run([&] { loop->connect(loop->listen({"127.0.0.1", 0}, start_sender), start_receiver); });
  ASSERT_TRUE(eventually([&] { return received == 1; }));

  auto bytes = std::make_shared<std::string>(64_MiB, 'x');
  const std::weak_ptr<std::string> owner = bytes;
  loop->run([&] { sender->send(*bytes, bytes); });
  bytes.reset();
  for (int turn = 0; turn < 100; ++turn) loop->run([] {});
  EXPECT_EQ(received, 1);
  EXPECT_FALSE(owner.expired());
  loop->run([&] { receiver->limit_reads(100_KiB); });
  EXPECT_TRUE(eventually([&] { return received == 1 + 64_MiB && owner.expired(); }));
}

}  // namespace
}  // namespace runnel::test
