#include <boost/json.hpp>
#include <csignal>
#include <fstream>

#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

namespace fs = std::filesystem;

class Shipping : public StreamTest {
 protected:
  [[nodiscard]] fs::path log(const std::string& suffix = "") const {
    return scratch() / ("app.log" + suffix);
  }

  static void append(const fs::path& path, std::string_view text) {
    std::ofstream{path, std::ios::app} << text;
  }
  void append_lines(std::size_t count, const std::string& suffix = "") {
    append(log(suffix), as_lines(numbered(lines, lines + count)));
    lines += count;
  }

  void shift_older_files() const {
    for (int number = 8; number > 0; --number) {
      if (fs::exists(log(fmt::format(".{}", number))))
        fs::rename(log(fmt::format(".{}", number)), log(fmt::format(".{}", number + 1)));
    }
  }
  void rename_away() const {
    shift_older_files();
    fs::rename(log(), log(".1"));
  }
  void copy_and_truncate() const {
    shift_older_files();
    fs::copy_file(log(), log(".1"));
    fs::resize_file(log(), 0);
  }

  [[nodiscard]] std::unique_ptr<Process> follow(Strings more = {}) const {
    more.insert(more.begin(), {"produce", "t", "--follow", log()});
    return std::make_unique<Process>(command(more));
  }
  void await_count(std::size_t count) {
    admin().create_topic("t");
    ASSERT_TRUE(eventually([&] { return admin().describe_topic("t").records() >= count; }));
  }
  void expect_all_lines_once() {
    await_count(lines);
    EXPECT_EQ(stored(), numbered(0, lines));
  }

  /// What a copy must have alike, in the order of the places.
  std::map<std::string, std::string> content_of(const std::string& topic) {
    std::map<std::string, std::string> records;
    for (const std::string& line : split_lines(runnel({"consume", topic, "--json"}).out)) {
      boost::json::object fields = boost::json::parse(line).as_object();
      for (const char* name : {"topic", "id"}) fields.erase(name);
      records[serialize(fields["partition"]) + '/' + serialize(fields["offset"])] =
          serialize(fields);
    }
    return records;
  }

  std::size_t lines = 0;
};

TEST_F(Shipping, PipeCopiesATopicWithAllThatItsRecordsHave) {
  StreamWriter source = writer({.partitions = 5});
  const std::vector<Header> headers{{"bytes", "\xff"}, {"none", absent}, {"", ""}};
  source.write_record({.key = "k",
                       .value = "\xff\n",
                       .headers = headers,
                       .timestamp = Timestamp{7ns},
                       .partition = 3});
  source.write_record({.key = "", .value = absent, .partition = 3});
  source.write_record({.value = "", .partition = 0});
  source.write_record({.value = absent, .partition = 1});
  source.write_record({.value = std::string(12_MiB, '\0'),
                       .timestamp = Timestamp{-8'830'000'000s},
                       .partition = 2});
  source.close();
  const std::string text = runnel({"consume", "t", "--json"}).out;
  ASSERT_EQ(runnel({"produce", "copy", "--json"}, text).status, 0);
  EXPECT_EQ(admin().describe_topic("copy").partitions.size(), 5);
  EXPECT_EQ(content_of("t").size(), 5);
  EXPECT_EQ(content_of("copy"), content_of("t"));

  admin().create_topic("narrow");
  EXPECT_TRUE(complains(runnel({"produce", "narrow", "--json"}, text), 1, "--partitioner murmur2"));
  admin().clean_topic("narrow");
  EXPECT_EQ(runnel({"produce", "narrow", "--json", "--partitioner", "murmur2"}, text).status, 0);
  EXPECT_EQ(stored("narrow").size(), 5);
}

TEST_F(Shipping, KeyAndHeadersGoOnEveryRecord) {
  ASSERT_EQ(runnel({"produce", "t", "--json", "--key", "k", "--header", "a=1", "--header", "b=[2]"},
                   R"({"value":"x"})"
                   "\n"
                   R"({"value":"y","key":"own","headers":[{"name":"c","value":"3"}]})")
                .status,
            0);
  const std::string added = R"({"name":"a","value":"1"},{"name":"b","value":"[2]"}]})";
  EXPECT_THAT(
      split_lines(runnel({"consume", "t", "--json"}).out),
      ElementsAre(
          HasSubstr(R"("key":"k","value":"x","headers":[)" + added),
          HasSubstr(R"("key":"own","value":"y","headers":[{"name":"c","value":"3"},)" + added)));
  EXPECT_TRUE(complains(runnel({"produce", "t", "--header", "a"}), 2, "is not NAME=VALUE"));
}

TEST_F(Shipping, FollowsAFileThatAppearsGrowsAndIsRotatedEitherWay) {
  append(log(".1"), "from before the first run\n");
  const auto shipper = follow();
  await_count(0);
  ASSERT_TRUE(eventually([&] { return admin().describe_topic("t").open_writers == 1; }));
  append_lines(3);
  append(log(), "record");
  await_count(3);
  append(log(), fmt::format(" {}\n", lines++));
  rename_away();
  append_lines(2, ".1");
  append_lines(5000);
  await_count(lines);
  append_lines(1, ".1");
  await_count(lines);
  shipper->stop();
  append_lines(2);
  copy_and_truncate();
  append_lines(6000);
  shipper->resume();
  expect_all_lines_once();
  shipper->signal(SIGTERM);
  EXPECT_EQ(shipper->finish().status, 0);
}

TEST_F(Shipping, ResumesAfterAKillThroughTheRotationsThatItMissed) {
  append_lines(3);
  for (const bool copies : {false, true}) {
    const auto shipper = follow();
    await_count(lines);
    shipper->kill();
    for (int rotations = 0; rotations < 3; ++rotations) {
      append_lines(4);
      copies ? copy_and_truncate() : rename_away();
    }
    append_lines(4);
  }
  const auto shipper = follow();
  expect_all_lines_once();
}

TEST_F(Shipping, EachLineComesOnceThroughKillsAndASecondShipper) {
  append_lines(1);
  const auto rival = follow();
  for (int kills = 0; kills < 8; ++kills) {
    const auto shipper = follow();
    append_lines(30'000);
    await_count(lines - 29'000);
    if (kills % 3 == 1) rename_away();
    if (kills == 5) restart_broker();
    shipper->kill();
  }
  expect_all_lines_once();
}

TEST_F(Shipping, FileThatHasShippedNothingYetIsFoundAfterItsRotation) {
  append(log(), "");
  append(scratch() / "other.log", as_lines(numbered(0, ++lines)));
  auto shipper = follow({scratch() / "other.log"});
  await_count(lines);
  shipper->kill();
  for (const char* older : {"app.2.log", "app.1.log"}) {
    append_lines(2);
    fs::rename(log(), scratch() / older);
  }
  append_lines(2);
  shipper = follow();
  expect_all_lines_once();
}

TEST_F(Shipping, FileThatIsFilledAndCutShortBetweenTwoLooksIsFoundInItsCopy) {
  append_lines(1);
  const auto shipper = follow();
  await_count(lines);
  copy_and_truncate();
  // Once this is shipped, the shipper has seen the empty file.
  append_lines(1, ".1");
  await_count(lines);
  shipper->stop();
  append_lines(2);
  copy_and_truncate();
  shipper->resume();
  await_count(lines);
  shipper->stop();
  append_lines(2);
  copy_and_truncate();
  append_lines(2);
  shipper->resume();
  expect_all_lines_once();
}

TEST_F(Shipping, FileThatIsRewrittenOrHasAHoleGivesEachLineOnce) {
  append_lines(2);
  const auto shipper = follow();
  await_count(lines);
  fs::copy_file(log(), scratch() / "edited");
  fs::rename(scratch() / "edited", log());
  append_lines(2);
  await_count(lines);
  copy_and_truncate();
  fs::resize_file(log(), 70_MiB);
  append_lines(2);
  expect_all_lines_once();
}

TEST_F(Shipping, CopyThatLacksTheLastLinesIsNotShippedAgain) {
  append_lines(3);
  fs::copy_file(log(), scratch() / "copy");
  append_lines(2);
  const auto shipper = follow();
  await_count(lines);
  fs::copy_file(scratch() / "copy", log(".1"));
  fs::resize_file(log(), 0);
  append_lines(9);
  expect_all_lines_once();
}

TEST_F(Shipping, SaysWhenItsFileIsGoneAndShipsTheNextFromItsStart) {
  append_lines(3);
  auto shipper = follow();
  await_count(lines);
  shipper->kill();
  fs::remove(log());
  append_lines(9);
  shipper = follow();
  expect_all_lines_once();
  EXPECT_THAT(shipper->err(), HasSubstr("is gone"));
}

TEST_F(Shipping, UserShipsAndEachSourceHasItsOwnPlace) {
  write_file(scratch() / "token", admin().create_user("shipper"));
  admin().grant("shipper", Right::write, {.topic = "t"});
  append_lines(2);
  const auto first = follow({"--token-file", scratch() / "token", "--source", "one"});
  const auto second = follow({"--token-file", scratch() / "token", "--source", "two"});
  await_count(4);
  EXPECT_EQ(stored().size(), 4);
}

TEST_F(Shipping, BadLineStopsItAtThatLineEachTime) {
  append(log(), "\xef\xbb\xbf{\"value\":\"one\"}\r\n\r\nnot JSON\n");
  for (int runs = 0; runs < 2; ++runs)
    EXPECT_TRUE(complains(follow({"--json"})->finish(), 1, "the line at byte 22"));
  EXPECT_THAT(stored(), ElementsAre("one"));
  append(log(), "{\"value\":\"x\",\"partition\":7}\n{\"value\":\"two\"}\n");
  const auto lenient = follow({"--json", "--skip-bad-lines"});
  await_count(2);
  EXPECT_THAT(stored(), ElementsAre("one", "two"));
  EXPECT_THAT(lenient->err(), HasSubstr("skipped the line at byte 22"));
  EXPECT_TRUE(complains(follow({"/dev/null"})->finish(), 2, "not a regular file"));
  EXPECT_TRUE(complains(runnel({"produce", "t", "--follow"}), 2, "needs files"));
}

}  // namespace
}  // namespace runnel::test
