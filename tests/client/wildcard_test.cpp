// Patterns beside groups, internal topics and large numbers.
#include "stream/client.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

using Wildcard = StreamTest;
using testing::UnorderedElementsAre;

TEST_F(Wildcard, GroupFromTheEndReadsATopicThatWasMadeWhileItWasAway) {
  const auto read_as_group = [&](From from) {
    StreamReader in = reader({.group = "g", .from = from, .until = Until::current_end}, "logs/*");
    return read_all(in);
  };
  store({"before"}, {}, "logs/a");
  EXPECT_THAT(read_as_group(From::end()), IsEmpty());
  restart_broker();
  store({"a"}, {}, "logs/a");
  store({"b"}, {}, "logs/b");
  EXPECT_EQ(admin().describe_group("g").lag(), 2);
  EXPECT_THAT(read_as_group(From::end()), UnorderedElementsAre("a", "b"));
  store({"c"}, {}, "logs/c");
  EXPECT_THAT(read_as_group(From::offset(2)), ElementsAre("c"));
}

TEST_F(Wildcard, GroupThatBeganAtTheStartReadsALaterTopicWhereverItIsToldToStart) {
  for (const auto& [topic, from] : {std::pair{"logs/a", From::start()}, {"logs/b", From::end()}}) {
    store({topic}, {}, topic);
    StreamReader in = reader({.group = "g", .from = from, .until = Until::current_end}, "logs/*");
    EXPECT_THAT(read_all(in), ElementsAre(topic));
  }
}

TEST_F(Wildcard, TooManyPatternsAreRefusedBeforeAnyIsStored) {
  EXPECT_TRUE(fails_with(
      ErrorCode::limit_exceeded,
      [&] {
        std::ignore = Consumer{address}.open_topics(numbered(0, 10'001, "+/"), {.subscriber = "s"});
      },
      "limit of 10000"));
  EXPECT_THAT(admin().list_groups(), IsEmpty());
}

TEST_F(Wildcard, GroupSharesManyTopicsEvenly) {
  constexpr std::size_t count = 3000;
  Client client{address, {}};
  std::future<Result<wire::TopicStateT>> last;
  for (const std::string& name : numbered(0, count, "s/")) {
    wire::CreateTopicT request;
    request.name = name;
    request.settings = to_wire(TopicSettings{});
    last = client.send<wire::TopicStateT>(std::move(request));
  }
  last.get().value();
  StreamReader first = reader({.group = "g"}, "s/+");
  StreamReader second = reader({.group = "g"}, "s/+");
  ASSERT_TRUE(eventually([&] { return second.assignment().size() == count / 2; }));
  EXPECT_EQ(first.assignment().size(), count / 2);
  second.close();
  store({"found"}, {}, "s/1234");
  EXPECT_EQ(first.read_record().value, "found");
  EXPECT_TRUE(eventually([&] { return first.assignment().size() == count; }));
}

}  // namespace
}  // namespace runnel::test
