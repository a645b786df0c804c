// Reading by the records' own times, and up to a place.
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

class EventTime : public StreamTest {
 protected:
  static constexpr int count = 3000;
  /// Mostly rising, with a few that are far too late or too early.
  static int second_of(int number) {
    if (number % 500 == 499) return number - 480;
    return number % 700 == 350 ? number + 900 : number + number * 7 % 10;
  }
  static From at(int second) { return From::event_time(Timestamp{second * 1s}); }

  void SetUp() override {
    StreamTest::SetUp();
    StreamWriter out = writer({.flush_bytes = 500});
    for (int number = 0; number < count; ++number)
      out.write_record(
          {.value = std::to_string(number), .timestamp = Timestamp{second_of(number) * 1s}});
  }

  static Strings between(int first, int end) {
    Strings values;
    for (int number = 0; number < count; ++number) {
      if (second_of(number) >= first && second_of(number) < end)
        values.push_back(std::to_string(number));
    }
    return values;
  }
};

TEST_F(EventTime, WindowHasAllOfItsRecordsAndNoOtherBeforeAndAfterMerging) {
  for (int pass = 0; pass < 2; ++pass) {
    for (const auto& [first, end] :
         {std::pair{0, 30}, {1010, 1300}, {2900, 9000}, {5000, 6000}, {9, 9}}) {
      StreamReader in = reader({.from = at(first), .to = at(end)});
      EXPECT_EQ(read_all(in), between(first, end)) << first;
    }
    admin().compact_topic("t");
  }
}

TEST_F(EventTime, SeekAndResetLeadToTheFirstRecordThatIsLateEnough) {
  StreamReader in = reader();
  for (const int second : {0, 100, 1240, 2500}) {
    in.seek("t", at(second));
    const std::string first = between(second, INT_MAX).at(0);
    EXPECT_EQ(in.read_record().value, first);
    EXPECT_EQ(admin().reset_group("g", at(second), {.topic = "t"}).partitions.at(0).position,
              std::stoul(first));
  }
}

TEST_F(EventTime, StreamEndsBeforeAnOffsetAndAGroupGoesOnFromThere) {
  StreamReader in = reader({.group = "g", .until = Until::never, .to = From::offset(33)});
  EXPECT_EQ(read_all(in), numbered(0, 33, ""));
  in.close();
  EXPECT_EQ(runnel({"consume", "t", "--group", "g", "--to", "35"}).out, "33\n34\n");
  EXPECT_EQ(runnel({"consume", "t", "--from", "2998", "--to", "99999"}).out, "2998\n2999\n");
}

TEST_F(EventTime, CommandLineTakesAWindow) {
  EXPECT_EQ(runnel({"consume", "t", "--event-time", "--from", "1970-01-01 00:17", "--to",
                    "1970-01-01 00:18"})
                .out,
            as_lines(between(1020, 1080)));
  EXPECT_EQ(runnel({"consume", "t", "--to", "1970-01-01 00:18"}).out, "");
  EXPECT_TRUE(complains(runnel({"consume", "t", "--event-time"}), 2, "needs a time"));
  EXPECT_TRUE(complains(runnel({"consume", "t", "--to", "5", "--follow"}), 2, "--follow"));
  EXPECT_TRUE(complains(runnel({"consume", "t", "--group", "g", "--event-time", "--to", "1h ago"}),
                        2, "a group cannot end at an event time"));
  EXPECT_TRUE(
      complains(runnel({"produce", "t", "--json"}, R"({"value":"x","timestamp":"9999-01-01"})"), 1,
                "between the years"));
}

}  // namespace
}  // namespace runnel::test
