// Merging small flushes and files, and compaction by key.
#include <runnel/broker_consumer.h>
#include <runnel/maintenance.h>

#include <map>
#include <set>

#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

namespace fs = std::filesystem;
using Table = std::map<std::string, std::string>;

class Rewriting : public StreamTest {
 protected:
  /// With each record's offset, time and id, sorted.
  Strings listing() {
    Strings lines = split_lines(runnel({"consume", "t", "--json"}).out);
    std::ranges::sort(lines);
    return lines;
  }

  const WriterOptions one_by_one{.flush_bytes = 1};
};

class Merging : public Rewriting {};

TEST_F(Merging, ChangesNoOffsetTimeOrIdAndShrinksTheCatalog) {
  StreamWriter out = writer({.partitions = 8, .flush_bytes = 1});
  const std::array headers{Header{"h", "v"}, Header{"none", absent}};
  for (int number = 0; number < 9000; ++number) {
    const std::string key = std::to_string(number);
    Record record{key, number % 7 == 0 ? absent : key};
    if (number % 3 == 0) record.headers = headers;
    if (number % 5 == 0) record.timestamp = Timestamp{number * 1s};
    out.write_record(record);
  }
  out.close();
  const Strings before = listing();
  const TopicInfo small = admin().describe_topic("t");
  const TopicInfo merged = admin().compact_topic("t");
  EXPECT_TRUE(listing() == before);
  EXPECT_LT(merged.bytes, small.bytes / 2);
  EXPECT_EQ(merged.committed_bytes, small.committed_bytes);
  EXPECT_LT(file_size(data() / "catalog.db"), 64_KiB);
  restart_broker();
  EXPECT_TRUE(listing() == before);
  EXPECT_EQ(admin().describe_topic("t").bytes, merged.bytes);
  EXPECT_EQ(verify_store(data()).problems, 0);
}

TEST_F(Merging, FilesOfShortLivedWritersBecomeOne) {
  Producer producer{address};
  for (const std::string& value : numbered(0, 100)) producer.create_topic("t").write_record(value);
  EXPECT_EQ(segment_files().size(), 100);
  admin().compact_topic("t");
  EXPECT_EQ(segment_files().size(), 1);
  store(numbered(100, 300), one_by_one);
  admin().compact_topic("t");
  EXPECT_EQ(segment_files().size(), 1);
  EXPECT_EQ(stored(), numbered(0, 300));
}

TEST_F(Merging, LargeFlushesAreLeftWhereTheyAre) {
  store(Strings(8, std::string(1_MiB, 'x')));
  const auto files = segment_files();
  admin().compact_topic("t");
  EXPECT_EQ(segment_files(), files);
}

TEST_F(Merging, CommitTimesAreStillFoundInsideAMergedFlush) {
  std::vector<Timestamp> times;
  for (std::size_t part = 0; part < 5; ++part) {
    times.emplace_back(std::chrono::system_clock::now());
    store(numbered(part * 10, part * 10 + 10), one_by_one);
  }
  admin().compact_topic("t");
  for (std::size_t part = 0; part < 4; ++part) {
    StreamReader in = reader({.from = From::time(times[part]), .to = From::time(times[part + 1])});
    EXPECT_EQ(read_all(in), numbered(part * 10, part * 10 + 10));
  }
}

TEST_F(Merging, ReaderThatIsHalfWayAndItsWriterCarryOn) {
  StreamWriter out = writer(one_by_one);
  write_all(out, numbered(0, 600));
  out.commit();
  StreamReader in = reader({.until = Until::current_end, .read_ahead_bytes = 1});
  EXPECT_EQ(read_some(in, 50), numbered(0, 50));
  write_all(out, numbered(600, 700));
  out.commit();
  admin().compact_topic("t");
  EXPECT_EQ(read_all(in), numbered(50, 600));
  write_all(out, numbered(700, 710));
  out.close();
  EXPECT_EQ(stored(), numbered(0, 710));
  salvage_in_place();
  EXPECT_EQ(stored(), numbered(0, 710));
}

TEST_F(Merging, SalvageTakesNothingTwiceIfTheOldFilesAreStillThere) {
  constexpr auto missing_files = fs::copy_options::recursive | fs::copy_options::skip_existing;
  for (std::size_t part = 0; part < 4; ++part) {
    store(numbered(part * 25, part * 25 + 25), one_by_one);
    if (part % 2 == 0) continue;
    fs::copy(data() / "topics", scratch() / "old", missing_files);
    admin().compact_topic("t");
  }
  store(numbered(100, 105));
  broker->kill();
  fs::copy(scratch() / "old", data() / "topics", missing_files);
  salvage_in_place();
  EXPECT_EQ(stored(), numbered(0, 105));
}

TEST_F(Merging, ProgramThatReadsFilesFindsAMergedBatchAsAnyOther) {
  store(numbered(0, 40), one_by_one);
  admin().compact_topic("t");
  const BatchNotification found =
      BrokerConsumer{address, "t"}.receive_notification(patience).value();
  const std::string batch =
      read_file(found.path).substr(raw(found.extent.file_offset), found.extent.num_bytes);
  ASSERT_FALSE(format::check_batch(batch, found.segment, found.extent));
  Strings values;
  for (const char* at = &batch[sizeof(format::BatchHeader)];
       values.size() < found.extent.new_records; at = format::next_record(at))
    values.emplace_back(format::decode_record(at).value);
  EXPECT_EQ(values, numbered(0, 40));
}

TEST_F(Merging, GoesOnAroundDamageAndNamesItUntilItIsRepaired) {
  for (std::size_t part = 0; part < 5; ++part)
    store(numbered(part * 10, part * 10 + 10), one_by_one);
  const fs::path file = segment_files().at(2);
  flip_bit(file, 600);
  EXPECT_TRUE(
      fails_with(ErrorCode::damaged, [&] { admin().compact_topic("t"); }, "cannot read offsets"));
  EXPECT_THAT(segment_files(), testing::AllOf(testing::SizeIs(3), testing::Contains(file)));
  restart_broker();
  EXPECT_THAT(admin().stats().rewriting_trouble, HasSubstr(file.filename()));
  flip_bit(file, 600);
  EXPECT_EQ(stored(), numbered(0, 50));
  admin().compact_topic("t");
  EXPECT_EQ(admin().stats().rewriting_trouble, "");
  EXPECT_EQ(stored(), numbered(0, 50));
}

class Compaction : public Rewriting {
 protected:
  void SetUp() override {
    StreamTest::SetUp();
    admin().create_topic("t", {.partitions = 3, .compact = true});
  }

  /// Every eleventh is a tombstone.
  void write_ticks(int first, int end) {
    StreamWriter out = writer({.flush_bytes = 2_KiB});
    for (int number = first; number < end; ++number) {
      const std::string key = std::to_string(number * 7 % 101);
      const std::string value = std::to_string(number);
      out.write_record({key, number % 11 == 0 ? absent : value});
      number % 11 == 0 ? void(expected.erase(key)) : void(expected[key] = value);
    }
  }

  /// Returns how many records it took.
  static std::size_t apply(StreamReader& in, Table& table, std::size_t most = SIZE_MAX) {
    std::size_t count = 0;
    for (; count < most && in.has_more_records(); ++count) {
      const RecordView record = in.read_record();
      const std::string key{record.key.value()};
      record.is_tombstone() ? void(table.erase(key)) : void(table[key] = record.value);
    }
    return count;
  }

  std::size_t check_table() {
    Table table;
    StreamReader in = reader();
    const std::size_t count = apply(in, table);
    EXPECT_EQ(table, expected);
    return count;
  }

  Table expected;
};

TEST_F(Compaction, LatestRecordOfEachKeyStaysAsItWas) {
  write_ticks(0, 20'000);
  const Strings before = listing();
  admin().compact_topic("t");
  EXPECT_EQ(check_table(), 101);
  EXPECT_TRUE(std::ranges::includes(before, listing()));
  write_ticks(20'000, 20'050);
  admin().alter_topic("t", {.compression = Compression::zstd});
  admin().compact_topic("t");
  restart_broker();
  EXPECT_EQ(check_table(), 101);
  EXPECT_EQ(back_up_store(data(), scratch() / "backup").problems, 0);
  EXPECT_EQ(verify_store(scratch() / "backup").records, 101);
  salvage_in_place();
  EXPECT_EQ(check_table(), 101);
}

TEST_F(Compaction, ReaderThatIsHalfWayGetsAWholeTable) {
  write_ticks(0, 20'000);
  Table table;
  StreamReader in = reader({.until = Until::current_end, .read_ahead_bytes = 1});
  apply(in, table, 30);
  Table before = expected;
  // These replace all that lies before the reader's end.
  write_ticks(20'000, 21'000);
  admin().compact_topic("t");
  apply(in, table);
  // A reader that still has the old file open may get through a partition as it was.
  for (int number = 0; number < 101; ++number) {
    const std::string key = std::to_string(number);
    EXPECT_THAT(table[key], testing::AnyOf(before[key], expected[key])) << key;
  }
}

TEST_F(Compaction, PollsAndGroupsStepOverTheHoles) {
  write_ticks(0, 5000);
  admin().compact_topic("t");
  std::vector<std::pair<std::uint32_t, Offset>> places;
  for (bool more = true; more;) {
    StreamReader in =
        reader({.group = "g", .until = Until::current_end, .ack_mode = AckMode::manual});
    const Records records = in.poll(patience, 17);
    for (const RecordView& record : records) places.emplace_back(record.partition, record.offset);
    EXPECT_LE(records.size(), 17);
    more = !records.empty();
    in.ack();
  }
  EXPECT_EQ(std::set(places.begin(), places.end()).size(), 101);
  EXPECT_EQ(places.size(), 101);
  EXPECT_EQ(admin().describe_group("g").lag(), 0);
}

TEST_F(Compaction, TombstonesGoAfterTheirTimeAndAFollowerStillCatchesUp) {
  write_ticks(0, 1101);
  admin().compact_topic("t");
  EXPECT_EQ(check_table(), 101);
  admin().alter_topic("t", {.tombstone_age = 1ms});
  EXPECT_TRUE(eventually([&] {
    return admin().compact_topic("t"), check_table() == expected.size() + 1;
  })) << "the last record of all is a tombstone, and stays";

  StreamReader in = reader({.until = Until::never});
  EXPECT_FALSE(in.has_caught_up());
  std::size_t count = 0;
  EXPECT_TRUE(eventually([&] { return count += in.poll(10ms).size(), in.has_caught_up(); }));
  EXPECT_EQ(count, expected.size() + 1);
  Process follower{command({"consume", "t", "--follow", "--mark"})};
  EXPECT_TRUE(eventually([&] { return follower.err().find("caught up") != std::string::npos; }));
  EXPECT_EQ(split_lines(follower.out()).size(), expected.size() + 1);
}

TEST_F(Compaction, LastRecordOfAPartitionStaysUntilAnotherFollowsIt) {
  admin().alter_topic("t", {.tombstone_age = 1ms});
  StreamWriter out = writer();
  for (const std::string_view key : {"a", "b"})
    out.write_record({.key = key, .value = absent, .partition = 0});
  out.commit();
  EXPECT_TRUE(eventually([&] { return admin().compact_topic("t").records() == 1; }));
  admin().compact_topic("t");
  EXPECT_EQ(reader().read_record().offset, 1);
  out.write_record({.key = "c", .value = "x", .partition = 0});
  out.commit();
  EXPECT_TRUE(eventually([&] { return admin().compact_topic("t"), stored() == Strings{"x"}; }));
}

TEST_F(Compaction, TopicAndLagCountTheRecordsThatAreLeft) {
  EXPECT_FALSE(reader({.group = "g", .until = Until::current_end}).has_more_records());
  write_ticks(0, 5000);
  EXPECT_EQ(admin().compact_topic("t").records(), 101);
  write_ticks(5000, 5010);
  restart_broker();
  EXPECT_EQ(admin().describe_topic("t").records(), 111);
  EXPECT_EQ(admin().describe_group("g").lag(), 111);
  EXPECT_THAT(runnel({"topic", "list"}).out, testing::ContainsRegex("durable +111 "));
  admin().clean_topic("t");
  EXPECT_EQ(admin().describe_topic("t").records(), 0);
}

TEST_F(Compaction, GroupInsideABatchLagsByAndMissesOnlyTheRecordsThatAreLeft) {
  const auto write_keys = [&](const std::string& prefix, int keys) {
    StreamWriter out = writer();
    for (int number = 0; number < 500; ++number)
      out.write_record({prefix + std::to_string(number % keys), "x"});
  };
  write_keys("read ", 500);
  {
    StreamReader in = reader({.group = "g", .until = Until::current_end});
    EXPECT_EQ(read_all(in).size(), 500);
  }
  write_keys("unread ", 10);
  admin().compact_topic("t");
  EXPECT_EQ(admin().describe_group("g").lag(), 10);
  admin().clean_topic("t");
  restart_broker();
  EXPECT_EQ(admin().describe_group("g").missed(), 10);
}

void expect_no_secret_in(const fs::path& backup) {
  for (const auto& entry : fs::recursive_directory_iterator{backup / "topics"}) {
    if (!entry.is_regular_file()) continue;
    EXPECT_EQ(read_file(entry.path()).find("SECRET"), std::string::npos) << entry.path();
  }
}

TEST_F(Compaction, ErasedValueGoesFromABackupThatIsBroughtUpToDate) {
  const fs::path backup = scratch() / "backup";
  StreamWriter out = writer();
  out.write_record({.key = "erased", .value = "SECRET"});
  out.commit();
  back_up_store(data(), backup);
  out.write_record({.key = "erased", .value = absent});
  out.commit();
  admin().compact_topic("t");
  out.write_record({.key = "later", .value = "x"});
  out.commit();
  back_up_store(data(), backup);
  expect_no_secret_in(backup);
  const auto totals = verify_store(backup);
  EXPECT_EQ(std::tuple(totals.records, totals.problems), std::tuple(2U, 0U));
}

TEST_F(Compaction, CleanedValueOfAPlainTopicGoesFromABackupToo) {
  const fs::path backup = scratch() / "backup";
  StreamWriter out = Producer{address}.create_topic("plain");
  out.write_record("SECRET");
  out.commit();
  back_up_store(data(), backup);
  admin().clean_topic("plain");
  out.write_record("later");
  out.commit();
  back_up_store(data(), backup);
  expect_no_secret_in(backup);
  const auto totals = verify_store(backup);
  EXPECT_EQ(std::tuple(totals.records, totals.problems), std::tuple(1U, 0U));
}

TEST_F(Compaction, GoesOnAroundDamageAndARepairBringsNoDeletedKeyBack) {
  admin().alter_topic("t", {.tombstone_age = 1ms});
  Producer{address}.publish("t", "deleted", "old value");
  const fs::path file = segment_files().at(0);
  const std::size_t place = read_file(file).find("old value");
  flip_bit(file, place);
  Producer{address}.publish("t", "deleted", absent);
  write_ticks(0, 5000);
  for (int pass = 0; pass < 3; ++pass) {
    EXPECT_TRUE(
        fails_with(ErrorCode::damaged, [&] { admin().compact_topic("t"); }, "go on around it"));
  }
  EXPECT_EQ(admin().describe_topic("t").records(), 101 + 2);
  flip_bit(file, place);
  check_table();
  for (int pass = 0; pass < 3; ++pass) admin().compact_topic("t");
  check_table();
  EXPECT_THAT(stored(), testing::Not(testing::Contains("old value")));
  EXPECT_EQ(admin().stats().rewriting_trouble, "");
}

TEST_F(Compaction, TombstonesGoAlsoWhilePassesKeepComing) {
  admin().alter_topic("t", {.tombstone_age = 300ms});
  StreamWriter out = writer();
  out.write_record({.key = "gone", .value = absent, .partition = 0});
  EXPECT_TRUE(eventually([&] {
    out.write_record({.key = "busy", .value = "x", .partition = 0});
    out.commit();
    admin().compact_topic("t");
    return stored() == Strings{"x"};
  }));
}

TEST_F(Compaction, TombstonesStayWhileAKeyMayHaveARecordInItsOldPartition) {
  Producer producer{address};
  producer.publish("grown", "key", "old");
  admin().alter_topic("grown", {.partitions = 2});
  producer.publish_all("grown", std::array{Record{.key = "key", .value = absent, .partition = 1}});
  admin().alter_topic("grown", {.compact = true, .tombstone_age = 1ms});
  for (int pass = 0; pass < 3; ++pass) admin().compact_topic("grown");
  EXPECT_THAT(stored("grown"), testing::UnorderedElementsAre("old", ""));
}

TEST_F(Compaction, TableTakesNoDefaultRetention) {
  restart_broker({"--default-retain-age", "7d", "--default-retain-bytes", "1GiB"});
  const TopicInfo table = admin().create_topic("table", {.compact = true});
  EXPECT_EQ(std::tuple(table.retain_age, table.retain_bytes), std::tuple(0ms, 0U));
  EXPECT_EQ(admin().create_topic("both", {.retain_age = 1h, .compact = true}).retain_age, 1h);
  admin().create_topic("log");
  EXPECT_TRUE(fails_with(
      ErrorCode::conflict, [&] { admin().alter_topic("log", {.compact = true}); }, "retention"));
  EXPECT_TRUE(
      admin().alter_topic("log", {.retain_bytes = 0, .retain_age = 0ms, .compact = true}).compact);
}

TEST_F(Compaction, RecordWithNoKeyIsRefusedAndOlderOnesStay) {
  StreamWriter out = writer();
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, [&] { out.write_record("x"); }, "no key"));
  EXPECT_TRUE(complains(runnel({"produce", "t"}, "x\n"), 1, "line 1 of standard input"));
  store({"a", "a"}, {}, "old");
  admin().alter_topic("old", {.compact = true});
  admin().compact_topic("old");
  EXPECT_THAT(stored("old"), ElementsAre("a", "a"));
}

TEST_F(Compaction, IsRefusedWhereItWouldBeWrong) {
  const auto refuses = [&](const std::string& name, TopicSettings settings) {
    settings.compact = true;
    return fails_with(
        ErrorCode::invalid_argument, [&] { admin().create_topic(name, settings); },
        "cannot be compacted");
  };
  EXPECT_TRUE(refuses("b", {.durability = Durability::buffered}));
  EXPECT_TRUE(refuses("queues/q", {}));
  write_ticks(0, 10);
  EXPECT_TRUE(fails_with(
      ErrorCode::conflict, [&] { admin().alter_topic("t", {.partitions = 4}); }, "compacted"));
}

TEST_F(Compaction, TombstonesPassThroughTheCommandLine) {
  const std::string lines =
      "\xef\xbb\xbf"
      R"({"key":"a","value":"1"})"
      "\r\n\r\n"
      R"({"key":"a","value":null,"headers":[{"name":"h","value":null}]})"
      "\r\n";
  EXPECT_EQ(runnel({"produce", "t", "--json"}, lines).status, 0);
  EXPECT_EQ(runnel({"topic", "compact", "t"}).status, 0);
  const std::string left = runnel({"consume", "t", "--json"}).out;
  EXPECT_THAT(
      split_lines(left),
      ElementsAre(HasSubstr(R"("key":"a","value":null,"headers":[{"name":"h","value":null}])")));
  EXPECT_EQ(runnel({"produce", "copy", "--json"}, left).status, 0);
  EXPECT_TRUE(reader({}, "copy").read_record().is_tombstone());
  EXPECT_TRUE(
      complains(runnel({"produce", "t", "--json"}, R"({"key":"a"})"), 1, "'value' is missing"));
  EXPECT_TRUE(
      complains(runnel({"produce", "t", "--json"}, R"({"value":"","kye":"a"})"), 1, "'kye'"));
}

}  // namespace
}  // namespace runnel::test
