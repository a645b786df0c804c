#include <sqlite3.h>
#include <sys/stat.h>

#include <csignal>

#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

namespace fs = std::filesystem;

class Retention : public StreamTest {
 protected:
  // A short session time-out also makes the broker's periodic work more frequent.
  void SetUp() override { start_broker({"--session-timeout", "2s"}); }

  [[nodiscard]] Offset first_offset() const {
    return admin().describe_topic("t").partitions[0].first_offset;
  }

  static bool holds_deleted_segment() {
    std::error_code closed;
    return std::ranges::any_of(fs::directory_iterator{"/proc/self/fd"}, [&](const auto& entry) {
      return read_symlink(entry.path(), closed).native().ends_with(".seg (deleted)");
    });
  }

  /// Stops the broker.
  int catalog_rows() {
    broker->signal(SIGTERM);
    broker->finish();
    sqlite3* catalog = nullptr;
    sqlite3_open((data() / "catalog.db").c_str(), &catalog);
    int rows = 0;
    const auto count = [](void* total, int, char**, char**) {
      return ++*static_cast<int*>(total) * 0;
    };
    EXPECT_EQ(
        sqlite3_exec(catalog,
                     "SELECT 1 FROM flushes; SELECT 1 FROM checkpoints; SELECT 1 FROM segments",
                     count, &rows, nullptr),
        SQLITE_OK);
    sqlite3_close(catalog);
    return rows;
  }
};

TEST_F(Retention, ByBytesWithInterleavedAndIdleWritersFreesDiskAndCatalog) {
  admin().create_topic("t", {.segment_bytes = 64_KiB});
  StreamWriter idle = writer();
  idle.write_record("idle");
  idle.commit();
  std::array writers{writer(), writer(), writer()};
  const Strings values = numbered(0, 1500, std::string(1000, '.'));
  for (std::size_t number = 0; number < values.size(); ++number) {
    writers.at(number % 3).write_record(values[number]);
    writers.at(number % 3).commit();
  }
  EXPECT_EQ(first_offset(), 0);

  admin().alter_topic("t", {.retain_bytes = 100_KiB});
  // Each writer has a segment that is partly deleted, and zeros ahead in the one that is open.
  ASSERT_TRUE(eventually(
      [&] { return bytes_on_disk() < 100_KiB + 3 * 96_KiB && !holds_deleted_segment(); }));
  const TopicInfo topic = admin().describe_topic("t");
  EXPECT_GE(topic.bytes, 100_KiB);
  EXPECT_LT(topic.bytes, 102_KiB);
  EXPECT_EQ(stored(),
            Strings(values.begin() + static_cast<long>(first_offset()) - 1, values.end()));

  idle.write_record("awake");
  idle.close();
  for (StreamWriter& each : writers) each.close();
  EXPECT_EQ(stored().back(), "awake");
  EXPECT_LT(catalog_rows(), 120);
}

TEST_F(Retention, Fault8_Fault18_ByAgeEmptiesATopicAndOffsetsGoOnAfterACrash) {
  admin().create_topic("t", {.retain_age = 200ms});
  admin().create_topic("kept", {.retain_age = 1h});
  writer({}, "kept").write_record({.value = "fresh", .timestamp = Timestamp::min()});
  StreamWriter idle = writer();
  write_all(idle, numbered(0, 9));
  idle.write_record({.timestamp = Timestamp::max()});
  idle.commit();
  ASSERT_TRUE(eventually([&] { return segment_files().size() == 1 && !holds_deleted_segment(); }));
  restart_broker();
  EXPECT_EQ(idle.write_tracked({.value = "next"}).get().offset, 10);
  EXPECT_THAT(stored("kept"), ElementsAre("fresh"));
}

TEST_F(Retention, UntilAckedWaitsForEveryGroup) {
  admin().create_topic("t", {.retain_until_acked = true});
  admin().create_topic("clock", {.retain_age = 1ms});
  const auto let_retention_run = [&] {
    store({"tick"}, {}, "clock");
    ASSERT_TRUE(eventually([&] { return admin().describe_topic("clock").bytes == 0; }));
  };
  store(numbered(0, 10), {.flush_bytes = 1});
  let_retention_run();
  EXPECT_EQ(first_offset(), 0);

  runnel({"consume", "t", "--group", "slow", "--count", "4"});
  runnel({"consume", "t", "--group", "fast"});
  let_retention_run();
  EXPECT_EQ(first_offset(), 4);
  admin().delete_group("slow");
  EXPECT_TRUE(eventually([&] { return segment_files().empty(); }));
}

TEST_F(Retention, Fault15_ReaderKeepsItsViewsAndIsToldWhatItMissed) {
  const Strings values = numbered(0, 300, std::string(1000, '.'));
  store(values, {.flush_bytes = 1, .segment_bytes = 16_KiB});
  std::vector<Gap> gaps;
  StreamReader in =
      reader({.read_ahead_bytes = 2_KiB, .on_gap = [&](const Gap& gap) { gaps.push_back(gap); }});
  const Records held = in.poll(patience, 1);
  const fs::path first_file = segment_files().front();
  admin().alter_topic("t", {.retain_bytes = 10_KiB});
  ASSERT_TRUE(eventually([&] { return bytes_on_disk() < 48_KiB; }));
  ASSERT_FALSE(exists(first_file));
  EXPECT_THAT(values_of(held), ElementsAre(values[0]));

  const Strings rest = read_all(in);
  ASSERT_EQ(gaps.size(), 1);
  EXPECT_EQ(gaps[0].cause, Gap::Cause::deleted);
  EXPECT_EQ(gaps[0].end_offset, first_offset());
  Strings expected = values;
  expected.erase(expected.begin() + static_cast<long>(gaps[0].first_offset),
                 expected.begin() + static_cast<long>(gaps[0].end_offset));
  expected.erase(expected.begin());
  EXPECT_EQ(rest, expected);
}

TEST_F(Retention, FreesTheStartOfASegmentThatIsStillInUse) {
  StreamWriter out = writer();
  const Strings values = numbered(0, 400, std::string(100_KiB, 'x'));
  write_all(out, values);
  out.commit();
  StreamReader behind = reader({.until = Until::current_end, .read_ahead_bytes = 1});
  ASSERT_TRUE(behind.has_more_records());
  admin().alter_topic("t", {.retain_bytes = 2_MiB});
  EXPECT_TRUE(eventually([&] {
    struct stat facts{};
    return ::stat(segment_files().at(0).c_str(), &facts) == 0 && facts.st_blocks * 512 < 4 << 20;
  }));
  EXPECT_TRUE(fails_with(ErrorCode::records_missed, [&] { read_all(behind); }, "were deleted"));
  EXPECT_TRUE(read_all(behind) ==
              Strings(values.begin() + static_cast<long>(first_offset()), values.end()));
  EXPECT_EQ(runnel({"verify", data()}).status, 0);
}

TEST_F(Retention, GroupThatItOvertakesHasACountOfWhatItMissed) {
  store(numbered(0, 10));
  admin().reset_group("g", From::offset(3), {.topic = "t"});
  admin().clean_topic("t");
  EXPECT_EQ(admin().describe_group("g").missed(), 7);
  EXPECT_THAT(broker->err(), HasSubstr("group 'g' has missed 7 records of topic 't'"));
  store({"next"});
  StreamReader member =
      reader({.group = "g", .until = Until::current_end, .on_gap = [](const Gap&) {}});
  EXPECT_THAT(read_all(member), ElementsAre("next"));
  member.close();
  restart_broker();
  EXPECT_THAT(runnel({"group", "describe", "g", "--json"}).out,
              HasSubstr(R"("lag_ms":0,"missed":7)"));
  EXPECT_THAT(runnel({"group", "describe", "g"}).out,
              testing::ContainsRegex("MISSED.*\n.* 7 +0.0\n"));
  EXPECT_EQ(admin().reset_group("g", From::end()).missed(), 0);
}

}  // namespace
}  // namespace runnel::test
