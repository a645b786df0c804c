// A client that is given several brokers, of which one leads.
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

}  // namespace
}  // namespace runnel::test
