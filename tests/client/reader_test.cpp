#include <poll.h>

#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

using Reader = StreamTest;

bool is_readable(int descriptor, std::chrono::milliseconds timeout) {
  pollfd watched{descriptor, POLLIN, 0};
  return ::poll(&watched, 1, static_cast<int>(timeout.count())) == 1;
}

TEST_F(Reader, SeesAllOfARecord) {
  const std::vector<Header> headers{{"a", "1"}, {"a", ""}};
  const Timestamp event{-5ns};
  const Timestamp before = std::chrono::system_clock::now();
  StreamWriter out = writer();
  out.write_record("odd");
  out.write_record({.key = "key", .value = "value", .headers = headers, .timestamp = event});
  out.close();

  StreamReader in = reader();
  const RecordView plain = in.read_record();
  EXPECT_FALSE(plain.key);
  EXPECT_TRUE(plain.headers.empty());
  EXPECT_GE(plain.timestamp, before);
  const RecordView full = in.read_record();
  EXPECT_FALSE(in.has_more_records());
  EXPECT_EQ(full.key, "key");
  EXPECT_EQ(full.value, "value");
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(full.value.data()) % 8, 0);
  EXPECT_EQ(full.timestamp, event);
  EXPECT_EQ(full.topic, "t");
  EXPECT_EQ(full.id(), out.topic().partition_id(0).derive(1));
  std::vector<Header> seen;
  for (const Header header : full.headers) seen.push_back(header);
  EXPECT_EQ(seen, headers);
  EXPECT_TRUE(fails_with(ErrorCode::closed, [&] { in.read_record(); }, "ended"));
}

TEST_F(Reader, StartsAtAnyOffset) {
  store(numbered(0, 2000), {.flush_bytes = 100});
  for (const Offset offset : {0, 1, 159, 160, 161, 1234, 1999, 2000}) {
    StreamReader in = reader({.from = From::offset(offset), .until = Until::current_end});
    EXPECT_EQ(read_all(in), numbered(offset, 2000));
  }
  EXPECT_TRUE(fails_with(
      ErrorCode::out_of_range, [&] { std::ignore = reader({.from = From::offset(2001)}); },
      "past the end"));
}

TEST_F(Reader, StartsAtTheEnd) {
  store({"old"});
  StreamReader in = reader({.from = From::end(), .until = Until::never});
  store({"new"});
  EXPECT_EQ(in.read_record().value, "new");
  EXPECT_TRUE(in.poll(10ms).empty());
  EXPECT_FALSE(in.ended());
}

TEST_F(Reader, EndsAtTheEndAsItStood) {
  store({"old"});
  StreamReader in = reader();
  store({"new"});
  EXPECT_THAT(read_all(in), ElementsAre("old"));
}

TEST_F(Reader, EndsOnlyWhenEveryWriterHasComeAndClosed) {
  admin().create_topic("t");
  StreamReader in = reader({});
  EXPECT_TRUE(in.poll(10ms).empty());
  EXPECT_FALSE(in.ended());
  StreamWriter last = writer();
  store({"one"});
  EXPECT_EQ(in.read_record().value, "one");
  EXPECT_FALSE(in.ended());
  last.write_record("two");
  last.close();
  EXPECT_THAT(read_all(in), ElementsAre("two"));
  EXPECT_FALSE(in.writer_was_lost());
}

TEST_F(Reader, PollHandsOutManyRecordsThatOutliveTheReader) {
  store(numbered(0, 5000), {.flush_bytes = 4_KiB});
  std::vector<Records> kept;
  for (StreamReader in = reader(); !in.ended();) kept.push_back(in.poll(patience, 700));
  Strings values;
  for (const Records& records : kept) {
    EXPECT_LE(records.size(), 700);
    std::ranges::move(values_of(records), std::back_inserter(values));
  }
  EXPECT_EQ(values, numbered(0, 5000));
  EXPECT_LT(kept.size(), 50);
}

TEST_F(Reader, DescriptorDrivesAnEventLoop) {
  StreamWriter out = writer();
  StreamReader in = reader({});
  Strings values;
  const auto turn = [&] {
    ASSERT_TRUE(is_readable(in.descriptor(), patience));
    for (Records records = in.poll(0s); !records.empty(); records = in.poll(0s)) {
      std::ranges::move(values_of(records), std::back_inserter(values));
    }
  };
  turn();
  EXPECT_FALSE(is_readable(in.descriptor(), 20ms));
  write_all(out, numbered(0, 10));
  out.close();
  while (!in.ended() && !HasFatalFailure()) turn();
  EXPECT_EQ(values, numbered(0, 10));
}

TEST_F(Reader, PositionIsStoredOnlyAfterTheApplicationCameBack) {
  store(numbered(0, 10));
  const ReaderOptions group{.group = "g", .until = Until::current_end};
  {
    StreamReader in = reader(group);
    EXPECT_EQ(read_some(in, 4), numbered(0, 4));
  }
  {
    StreamReader in = reader(group);
    EXPECT_EQ(read_some(in, 2), numbered(3, 5));
    in.ack();
  }
  restart_broker();
  StreamReader rest = reader(group);
  EXPECT_EQ(read_all(rest), numbered(5, 10));
  rest.close();
  EXPECT_FALSE(reader(group).has_more_records());
}

TEST_F(Reader, ManualModeStoresOnlyWhatIsAcked) {
  store(numbered(0, 10));
  const ReaderOptions group{.group = "g", .until = Until::current_end, .ack_mode = AckMode::manual};
  StreamReader in = reader(group);
  const Records records = in.poll(patience);
  in.ack(*records.begin());
  read_all(in);
  in.close();
  StreamReader rest = reader(group);
  EXPECT_EQ(read_all(rest), numbered(1, 10));
}

TEST_F(Reader, MemberWithNoShareStandsByUntilTheGroupHasReadAll) {
  store(numbered(0, 10));
  const ReaderOptions group{.group = "g", .until = Until::current_end};
  StreamReader first = reader(group);
  read_some(first, 4);
  first.ack();
  StreamReader second = reader(group);
  EXPECT_FALSE(second.ended());
  first.close();
  EXPECT_EQ(read_some(second, 1), numbered(4, 5));
  StreamReader third = reader(group);
  EXPECT_EQ(read_all(second), numbered(5, 10));
  EXPECT_THAT(read_all(third), IsEmpty());
}

TEST_F(Reader, DamageNamesFilePositionAndOffsetsAndLaterDataCanBeRead) {
  for (const std::size_t first : {0, 10, 20})
    store(numbered(first, first + 10), {.flush_interval = 1h});
  const auto file = segment_files().at(1);
  flip_bit(file, 400);

  StreamReader in = reader();
  EXPECT_EQ(read_some(in, 10), numbered(0, 10));
  for (const std::string_view part :
       {std::string_view{file.native()}, {"offsets 10 to 19"}, {"byte 320"}}) {
    EXPECT_TRUE(fails_with(ErrorCode::damaged, [&] { in.read_record(); }, part));
  }
  StreamReader later = reader({.from = From::offset(20), .until = Until::current_end});
  EXPECT_EQ(read_all(later), numbered(20, 30));
}

TEST_F(Reader, IsToldWhatCleaningRemoved) {
  store(numbered(0, 10));
  StreamWriter idle = writer();
  idle.write_record("record 10");
  idle.commit();
  admin().clean_topic("t");
  EXPECT_TRUE(eventually([&] { return segment_files().empty(); }));
  idle.write_record("after");
  idle.close();

  EXPECT_THAT(stored(), ElementsAre("after"));
  StreamReader in = reader({.from = From::offset(3)});
  EXPECT_TRUE(fails_with(ErrorCode::records_missed, [&] { in.read_record(); }, "offsets 3 to 10"));
  EXPECT_EQ(in.read_record().offset, 11);
}

TEST_F(Reader, GivesUpAloudAndCanTryAgain) {
  store({"one"});
  StreamReader in =
      Consumer{address, {.reconnect_timeout = 100ms}}.open_topic("t", {.until = Until::never});
  EXPECT_EQ(in.read_record().value, "one");
  broker->kill();
  EXPECT_TRUE(fails_with(ErrorCode::broker_unavailable, [&] { in.read_record(); }, "gave up"));
  start_broker();
  store({"two"});
  EXPECT_EQ(in.read_record().value, "two");
}

}  // namespace
}  // namespace runnel::test
