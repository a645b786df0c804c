// Host names that stand for several addresses, or that end in a dot.
#include "stream/base/address.h"
#include "tests/support/certificate.h"
#include "tests/support/raw_socket.h"
#include "tests/support/skip.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

class HostName : public StreamTest {
 protected:
  void SetUp() override {
    start_broker();
    own_ip = Address::parse(address).host;
    if (const Finished trial = run(with_hosts("", {"true"})); trial.status != 0)
      skip_outside_ci("cannot give a process its own /etc/hosts: " + trial.err);
  }

  /// A command that runs `words` with this text as its /etc/hosts.
  [[nodiscard]] Strings with_hosts(const std::string& hosts, Strings words) const {
    write_file(scratch() / "hosts", hosts);
    words.insert(words.begin(), {"unshare", "--map-root-user", "--mount", "sh", "-c",
                                 R"(mount --bind "$0" /etc/hosts && RESOLV_MULTI=on exec "$@")",
                                 scratch() / "hosts"});
    return words;
  }

  static Strings info(const std::string& host, std::uint16_t port) {
    return {program("runnel"), "info", "--broker", Address{host, port}.to_string()};
  }

  std::string own_ip;
};

TEST_F(HostName, BrokerListensOnEachAddressThatTheMachineHas) {
  // No machine has an address from the block for documentation.
  const std::string hosts = fmt::format(
      "203.0.113.1 localhost\n127.0.0.1 localhost\n{0} localhost\n{0} localhost\n", own_ip);
  broker->kill();
  broker = std::make_unique<Process>(
      with_hosts(hosts, {program("broker-server"), "--data", data(), "--listen", "localhost:0"}));
  ASSERT_TRUE(eventually([&] { return broker->out().ends_with('\n') || !broker->running(); }));
  ASSERT_TRUE(broker->running()) << broker->err();
  const std::uint16_t port = Address::parse(printed_address("listening")).port;
  for (const std::string& host : {own_ip, std::string{"127.0.0.1"}})
    EXPECT_EQ(run(info(host, port)).status, 0) << host;
}

TEST_F(HostName, BrokerDoesNotStartIfItsPortIsTakenAtOneAddress) {
  const std::string hosts = fmt::format("127.0.0.1 localhost\n{} localhost\n", own_ip);
  const Strings second{program("broker-server"), "--data", scratch() / "other", "--listen",
                       Address{"localhost", Address::parse(address).port}.to_string()};
  EXPECT_TRUE(complains(run(with_hosts(hosts, second)), 1, "already in use"));
}

TEST_F(HostName, ClientGetsPastAnAddressThatIsSilent) {
  // The kernel ignores new connections to a listener whose queue is full.
  const RawSocket silent = RawSocket::bind();
  ASSERT_EQ(::listen(silent.fd(), 0), 0);
  const RawSocket filler = RawSocket::connect(silent.address());
  const std::uint16_t port = Address::parse(silent.address()).port;
  address = Address{own_ip, port}.to_string();
  restart_broker();
  const std::string hosts = fmt::format("127.0.0.1 localhost\n{} localhost\n", own_ip);
  const Finished result = run(with_hosts(hosts, info("localhost", port)));
  EXPECT_EQ(result.status, 0) << result.err;
}

TEST_F(HostName, FinalDotIsNotPartOfTheNameInACertificate) {
  const Certificate certificate{scratch() / "broker", "DNS:hub.test"};
  restart_broker({"--tls-cert", certificate.file, "--tls-key", certificate.key});
  const auto connect = [&](const std::string& host) {
    Strings words = info(host, Address::parse(address).port);
    words.insert(words.end(), {"--tls-ca", certificate.file});
    return run(with_hosts(fmt::format("{} {}\n", own_ip, host), words));
  };
  EXPECT_EQ(connect("hub.test.").status, 0);
  EXPECT_TRUE(complains(connect("other.test."), 1, "for another host"));
}

}  // namespace
}  // namespace runnel::test
