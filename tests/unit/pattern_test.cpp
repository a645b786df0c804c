#include <fmt/ranges.h>
#include <rapidcheck.h>
#include <runnel/pattern.h>

#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

using testing::UnorderedElementsAre;

bool matches_naively(std::span<const std::string> pattern, std::span<const std::string> topic) {
  if (pattern.empty()) return topic.empty();
  if (pattern[0] == "*") {
    return matches_naively(pattern.subspan(1), topic) ||
           (!topic.empty() && matches_naively(pattern, topic.subspan(1)));
  }
  return !topic.empty() && (pattern[0] == "+" || pattern[0] == topic[0]) &&
         matches_naively(pattern.subspan(1), topic.subspan(1));
}

std::string joined(const Strings& levels) { return fmt::format("{}", fmt::join(levels, "/")); }

TEST(Matching, AgreesWithANaiveMatcher) {
  const auto levels = [](const Strings& choices) {
    return *rc::gen::container<Strings>(
        *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<std::size_t>(1, 8)),
        rc::gen::elementOf(choices));
  };
  EXPECT_TRUE(rc::check([&] {
    const Strings pattern = levels({"a", "ab", "+", "*", "*"});
    for (int count = 0; count < 30; ++count) {
      const Strings topic = levels({"a", "a", "ab", "b"});
      RC_ASSERT(topic_matches(joined(pattern), joined(topic)) == matches_naively(pattern, topic));
    }
  }));
}

// The naive matcher would not finish these.
TEST(Matching, CopesWithManyStars) {
  const std::string pattern = joined(Strings(60, "*/a")) + "/b";
  const std::string topic = joined(Strings(126, "a"));
  EXPECT_FALSE(topic_matches(pattern, topic));
  EXPECT_TRUE(topic_matches(pattern, topic + "/b"));
}

class Patterns : public StreamTest {
 protected:
  void put(std::string_view topic, const std::string& value) const { store({value}, {}, topic); }
  [[nodiscard]] StreamReader named(const Strings& patterns = {}) const {
    return Consumer{address}.open_topics(patterns, {.subscriber = "id", .from = From::end()});
  }
};

TEST_F(Patterns, Fault24_OverlappingOnesDeliverARecordOnce) {
  for (const char* topic : {"a", "a/b", "a/b/c", "other/b/c"}) put(topic, topic);
  StreamReader in =
      Consumer{address}.open_topics({"a/b", "a/+", "a/*", "*/b"}, {.until = Until::current_end});
  EXPECT_THAT(read_all(in), UnorderedElementsAre("a", "a/b", "a/b/c"));
  EXPECT_THAT(split_lines(runnel({"consume", "+/b/c", "*/c"}).out),
              UnorderedElementsAre("a/b/c", "other/b/c"));
  EXPECT_TRUE(complains(runnel({"consume", "a*"}), 2, "whole level"));
}

TEST_F(Patterns, Fault19_LaterTopicsAreReadFromTheirFirstRecordAlsoAcrossARestart) {
  put("s/old", "before");
  StreamReader in = reader({.from = From::end()}, "s/+");
  put("s/new", "first");
  EXPECT_THAT(read_some(in, 1), ElementsAre("first"));
  // On another address, where the reader does not find it.
  const std::string own = std::exchange(address, "127.0.0.1:0");
  restart_broker();
  put("s/unseen", "missed");
  address = own;
  restart_broker();
  put("s/old", "after");
  EXPECT_THAT(read_some(in, 2), UnorderedElementsAre("missed", "after"));
}

TEST_F(Patterns, TopicStaysUntilNothingCoversItAndMayBeDeletedAndMadeAgain) {
  StreamReader in = Consumer{address}.open_topics({"a/*", "+/x"});
  put("a/x", "one");
  put("a/y", "two");
  EXPECT_THAT(read_some(in, 2), UnorderedElementsAre("one", "two"));
  in.unsubscribe("a/*");
  put("a/y", "unwanted");
  admin().delete_topic("a/x");
  put("a/x", "again");
  EXPECT_THAT(read_some(in, 1), ElementsAre("again"));
  EXPECT_EQ(in.assignment().size(), 1);
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, [&] { in.unsubscribe("a/*"); }));
}

TEST_F(Patterns, NamedSubscriberKeepsItsPatternsAndItsPlace) {
  put("a/old", "before");
  {
    StreamReader in = named({"a/*", "b"});
    put("a/old", "seen");
    EXPECT_THAT(read_some(in, 1), ElementsAre("seen"));
    in.ack();
    in.unsubscribe("b");
  }
  restart_broker();
  for (const char* topic : {"a/old", "a/new", "b"}) put(topic, topic);
  EXPECT_EQ(admin().describe_group("id").partitions.size(), 2);
  StreamReader in = named();
  EXPECT_THAT(in.patterns(), ElementsAre("a/*"));
  EXPECT_THAT(read_some(in, 2), UnorderedElementsAre("a/old", "a/new"));
  in.close();
  admin().delete_group("id");
  EXPECT_THAT(named().patterns(), IsEmpty());
}

TEST_F(Patterns, SecondLiveConnectionWithAnIdIsRefusedAlsoAfterARestart) {
  StreamReader in = named({"t"});
  EXPECT_TRUE(fails_with(ErrorCode::conflict, [&] { std::ignore = named(); }, "already connected"));
  restart_broker();
  for (const char* value : {"for the first", "and again"}) {
    put("t", value);
    EXPECT_THAT(read_some(in, 1), ElementsAre(value));
    in.ack();
    restart_broker();
  }
  put("t", "still");
  EXPECT_THAT(read_some(in, 1), ElementsAre("still"));
  EXPECT_TRUE(complains(runnel({"subscribe", "id"}, "exit\n"), 1, "already connected"));
  in.close();
  EXPECT_TRUE(fails_with(ErrorCode::conflict, [&] { std::ignore = reader({.group = "id"}); }));
  EXPECT_EQ(runnel({"consume", "t", "--group", "plain"}).status, 0);
  EXPECT_TRUE(complains(runnel({"subscribe", "plain"}, "exit\n"), 1, "a group's name"));
}

TEST_F(Patterns, TerminalClientTakesCommandsAndPrintsTopicAndValue) {
  EXPECT_EQ(
      runnel({"subscribe", "id"}, "\xef\xbb\xbfsubscribe a/+\r\n\r\nsubscribe b\nexit").status, 0);
  put("a/x", "missed\nb forged");
  Process client{command({"subscribe", "id"})};
  ASSERT_TRUE(eventually([&] { return client.out() == "a/x missed\\x0ab forged\n"; }));
  client.feed("unsubscribe a/+\nsubscribe\n");
  ASSERT_TRUE(eventually([&] { return client.err().find("is not") != std::string::npos; }));
  put("a/x", "unwanted");
  put("b", "live");
  ASSERT_TRUE(eventually([&] { return client.out().ends_with("forged\nb live\n"); }));
  client.feed("exit\n");
  EXPECT_EQ(client.finish().status, 1);
  EXPECT_EQ(admin().describe_group("id").partitions.at(0).lag, 0);
}

}  // namespace
}  // namespace runnel::test
