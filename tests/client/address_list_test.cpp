// A client that is given several brokers, of which one leads.
#include <cstring>

#include "stream/base/errors.h"
#include "tests/support/raw_socket.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

using AddressList = StreamTest;

TEST_F(AddressList, ClientGetsPastThoseThatRefuseOrAreSilent) {
  const RawSocket closed = RawSocket::bind();
  const RawSocket silent = RawSocket::bind();
  ASSERT_EQ(::listen(silent.fd(), 8), 0);
  const std::string list = fmt::format("{},{}, {}", closed.address(), silent.address(), address);
  Producer producer{list};
  auto writer = producer.create_topic("t");
  writer.write_record("before");
  writer.commit();
  restart_broker();
  writer.write_record("after");
  writer.close();
  Consumer consumer{list};
  auto reader = consumer.open_topic("t");
  EXPECT_EQ(reader.read_record().value, "before");
  EXPECT_EQ(reader.read_record().value, "after");
}

TEST_F(AddressList, FailureNamesEachOfThem) {
  const RawSocket first = RawSocket::bind();
  const RawSocket second = RawSocket::bind();
  const Finished result = run({program("runnel"), "info", "--reconnect-timeout", "0s", "--broker",
                               first.address() + ',' + second.address()});
  for (const std::string& words :
       {first.address(), second.address(), std::string{"no broker leads"}})
    EXPECT_TRUE(complains(result, 1, words));
}

TEST_F(AddressList, MalformedOneIsRefused) {
  for (const std::string& list : {address + ',', address + ",host", "host," + address})
    EXPECT_TRUE(complains(run({program("runnel"), "info", "--broker", list}), 2, "it has no port"));
}

/// A second broker, with the first one's token.
class TwoStores : public StreamTest {
 protected:
  void start_other() {
    write_file(scratch() / "token", read_file(data() / "token"));
    other = std::make_unique<Process>(Strings{program("broker-server"), "--data", other_data(),
                                              "--listen", "127.0.0.1:0", "--token-file",
                                              scratch() / "token"});
    ASSERT_TRUE(eventually([&] { return other->out().ends_with('\n'); })) << other->err();
    other_address = split_lines(other->out()).at(0).substr(std::strlen("listening on "));
    list = address + ',' + other_address;
  }

  void copy_store() {
    broker->kill();
    ASSERT_EQ(run({"cp", "-a", data(), other_data()}).status, 0);
  }

  void expect_clients_to_stay(ClientOptions options) {
    options.reconnect_timeout = 200ms;
    Producer producer{list, options};
    Admin administrator{list, options};
    const Consumer consumer{list, options};
    producer.publish("orders", {}, "before");
    consumer.open_topic("orders").read_record();
    broker->kill();
    const auto is_refused = [](const std::function<void()>& call) {
      return fails_with(ErrorCode::broker_unavailable, call, "another store");
    };
    // A slow machine may let the other broker's answer come too late for a round.
    EXPECT_TRUE(eventually([&] { return bool{is_refused([&] { administrator.list_topics(); })}; }));
    EXPECT_THROW(producer.publish("news", {}, "astray"), Error);
    EXPECT_TRUE(is_refused([&] { std::ignore = consumer.open_topic("orders"); }));
    EXPECT_THAT(Admin{other_address}.list_topics(), IsEmpty());
    start_broker();
    EXPECT_TRUE(
        eventually([&] { return attempt([&] { administrator.list_topics(); }).has_value(); }));
    EXPECT_EQ(consumer.open_topic("orders").read_record().value, "before");
  }

  [[nodiscard]] std::filesystem::path other_data() const { return scratch() / "other"; }

  std::unique_ptr<Process> other;
  std::string other_address;
  std::string list;
};

TEST_F(TwoStores, ClientsStayWithTheOneThatTheyFirstReached) {
  start_other();
  expect_clients_to_stay({});
}

TEST_F(TwoStores, CopyThatHasGoneItsOwnWayIsAnotherOne) {
  copy_store();
  start_broker();
  start_other();
  expect_clients_to_stay({.access = Access::relayed});
}

TEST_F(TwoStores, BackupIsAnotherOne) {
  ASSERT_EQ(runnel({"backup", data(), other_data()}).status, 0);
  start_other();
  expect_clients_to_stay({});
}

TEST_F(TwoStores, StoreThatHasMovedOrHadNoHistoryOfItsRunsIsTheSame) {
  Producer producer{address, {.access = Access::relayed}};
  producer.publish("t", {}, "before");
  copy_store();
  remove_all(data());
  rename(other_data(), data());
  remove(data() / "runs");
  // The client meets none of these runs.
  const std::string own_address = std::exchange(address, "127.0.0.1:0");
  start_broker();
  restart_broker();
  address = own_address;
  restart_broker();
  EXPECT_EQ(producer.publish("t", {}, "after").offset, 1);
}

TEST_F(TwoStores, NewClientSaysThatItHasPassedOnToABrokerWithNoStandby) {
  start_other();
  broker->kill();
  EXPECT_TRUE(complains(run({program("runnel"), "info", "--broker", list}), 0, "another store"));
}

}  // namespace
}  // namespace runnel::test
