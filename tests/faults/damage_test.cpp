// Files that are cut, damaged, missing or out of date, and a disk that is full.
#include <runnel/format/batch.h>

#include <csignal>
#include <set>

#include "broker/catalog/schema.h"
#include "broker/catalog/sqlite.h"
#include "tests/support/small_disk.h"
#include "tests/support/system_calls.h"

namespace runnel::test {
namespace {

namespace fs = std::filesystem;

class DamagedStore : public StreamTest {
 protected:
  /// Three segments of ten records each.
  void store_three() const {
    for (const std::size_t first : {0, 10, 20})
      store(numbered(first, first + 10), {.flush_interval = 1h});
  }

  /// Whether the broker refuses to start, and leaves the segments and the catalog as they were.
  testing::AssertionResult refuses_to_start(std::string_view why) {
    const auto contents = [&] {
      std::string all = read_file(data() / "catalog.db") + read_file(data() / "catalog.db-wal");
      for (const fs::path& file : segment_files()) all += read_file(file);
      return all;
    };
    const std::string before = contents();
    const Finished result = run(broker_command());
    if (contents() != before) return testing::AssertionFailure() << "it changed the store";
    return complains(result, 1, why);
  }
};

TEST_F(DamagedStore, Fault1_UncommittedTailIsNeverRead) {
  StreamWriter out = direct_writer({.flush_interval = 1h});
  out.write_record("committed");
  out.commit();
  const fs::path file = segment_files().at(0);
  const std::string committed = read_file(file);
  broker->kill();
  out.write_record("only written");
  out.commit_async();
  ASSERT_TRUE(eventually([&] { return file_size(file) > committed.size(); }));
  const std::string flush = read_file(file).substr(committed.size());

  // Another address, where the writer does not find it.
  const std::string first_address = std::exchange(address, "127.0.0.1:0");
  Strings tails{std::string(4096, '\0'), std::string(4096, '\xa5'), flush + "garbage"};
  for (std::size_t cut = 0; cut <= flush.size(); ++cut) tails.push_back(flush.substr(0, cut));
  for (const std::string& tail : tails) {
    write_file(file, committed + tail);
    address = "127.0.0.1:0";
    start_broker();
    ASSERT_THAT(stored(), ElementsAre("committed"));
    broker->kill();
  }
  address = first_address;
  start_broker();
}

TEST_F(DamagedStore, Fault2_FlippedShortAndMissingSegmentsAreNamedAndCanBeSkipped) {
  store_three();
  const fs::path file = segment_files().at(1);
  const std::string sound = read_file(file);
  const std::map<std::string, std::function<void()>> harms{
      {"the records fail their checksum", [&] { flip_bit(file, 500); }},
      {"the batch header fails its checksum", [&] { flip_bit(file, 335); }},
      {"the file ends before the batch does", [&] { resize_file(file, 400); }},
      {"the file is missing", [&] { fs::remove(file); }}};
  for (const auto& [why, harm] : harms) {
    harm();
    restart_broker();
    const std::string message =
        fmt::format("offsets 10 to 19 of partition 0 of topic 't', at byte 320 of '{}': {}",
                    file.native(), why);
    const Finished stopped = runnel({"consume", "t"});
    EXPECT_TRUE(complains(stopped, 1, message));
    EXPECT_EQ(stopped.out, as_lines(numbered(0, 10)));
    const Finished skipping = runnel({"consume", "t", "--skip-damage"});
    EXPECT_TRUE(complains(skipping, 1, message));
    EXPECT_EQ(skipping.out, as_lines(numbered(0, 10)) + as_lines(numbered(20, 30)));
    const Finished verified = run({program("runnel"), "verify", data()});
    EXPECT_EQ(verified.status, 1);
    EXPECT_THAT(split_lines(verified.out), ElementsAre(HasSubstr(message)));
    write_file(file, sound);
  }
}

TEST_F(DamagedStore, Fault7_CatalogThatIsMissingEmptyDamagedOrOldStopsTheBroker) {
  const auto stop = [&] {
    broker->signal(SIGTERM);
    broker->finish();
    return read_file(data() / "catalog.db");
  };
  store({"first"});
  const std::string old = stop();
  start_broker();
  store({"second"});
  const std::string current = stop();

  fs::remove(data() / "catalog.db");
  EXPECT_TRUE(refuses_to_start("is missing or empty"));
  for (const auto& [bytes, why] :
       std::map<std::string, std::string>{{"", "is missing or empty"},
                                          {std::string(8192, 'x'), "malformed"},
                                          {current.substr(0, 8192), "malformed"},
                                          {old, "does not know"}}) {
    write_file(data() / "catalog.db", bytes);
    EXPECT_TRUE(refuses_to_start(why));
    EXPECT_EQ(run({program("runnel"), "verify", data()}).status, 1);
  }
  write_file(data() / "catalog.db", current);
  start_broker();
  EXPECT_THAT(stored(), ElementsAre("first", "second"));
}

TEST_F(DamagedStore, Fault7_FlippedBitInTheCatalogsLogIsNotTakenForATail) {
  for (const bool closes : {false, true}) {
    StreamWriter out = writer();
    out.write_record("first");
    out.commit();
    const std::string log = read_file(data() / "catalog.db-wal");
    for (int commits = closes ? 1 : 2; commits > 0; --commits) {
      out.write_record("committed");
      out.commit();
    }
    if (closes) out.close();
    broker->kill();
    const std::string later_log = read_file(data() / "catalog.db-wal");
    const std::uint64_t place = std::ranges::mismatch(log, later_log).in1 - log.begin() + 100;
    flip_bit(data() / "catalog.db-wal", place);
    EXPECT_TRUE(refuses_to_start("was committed, and the catalog ends at 1"));
    flip_bit(data() / "catalog.db-wal", place);
    start_broker();
  }
  EXPECT_EQ(stored().size(), 5);
}

TEST_F(DamagedStore, Fault7_FlippedBitInAStoredPositionIsNoticed) {
  store(numbered(0, 0x2000));
  runnel({"consume", "t", "--group", "needle", "--count", std::to_string(0x1234)});
  broker->signal(SIGTERM);
  broker->finish();
  const std::string catalog = read_file(data() / "catalog.db");
  // The group's name is in other rows too. In this one the position follows it.
  const std::size_t row = catalog.rfind("needle\x12\x34");
  ASSERT_NE(row, std::string::npos);
  flip_bit(data() / "catalog.db", row + 6);
  EXPECT_TRUE(complains(run({program("runnel"), "verify", data()}), 1, "cannot use the catalog"));
  EXPECT_TRUE(refuses_to_start("malformed"));
}

TEST_F(DamagedStore, LiveVerifyLooksAtTheCatalogOnDisk) {
  store({"x"});
  broker->signal(SIGTERM);
  broker->finish();
  start_broker();
  const Strings verify{program("runnel"), "verify", data()};
  ASSERT_EQ(run(verify).status, 0);
  flip_bit(data() / "catalog.db", 5000);
  EXPECT_TRUE(complains(run(verify), 1, "malformed"));
  fs::remove(data() / "catalog.db");
  EXPECT_TRUE(complains(run(verify), 1, "has been removed"));
}

TEST_F(DamagedStore, MergeThatMeetsDamageInItsLastStepLeavesTheTopicsSizeAsItWas) {
  store_three();
  broker->signal(SIGTERM);
  broker->finish();
  // The draft's row is spoiled just after the flushes have been replaced.
  runnel::broker::Database{data() / "catalog.db", "", {}}.script(
      "CREATE TRIGGER rot AFTER UPDATE OF last_flush ON segments WHEN new.state = 'draft' BEGIN "
      "UPDATE segments SET state = 'rotten' WHERE id = new.id; END; PRAGMA wal_checkpoint");
  start_broker();
  const std::uint64_t bytes = admin().describe_topic("t").bytes;
  EXPECT_TRUE(fails_with(ErrorCode::damaged, [&] { admin().compact_topic("t"); }));
  EXPECT_EQ(admin().describe_topic("t").bytes, bytes);
}

TEST_F(DamagedStore, NewerFormatIsRefusedClearly) {
  store({"from the future"});
  const fs::path file = segment_files().at(0);
  std::string bytes = read_file(file);
  auto header = format::load<format::BatchHeader>(&bytes[320]);
  ++header.format_version;
  format::seal_batch(&bytes[320], header);
  write_file(file, bytes);
  EXPECT_TRUE(fails_with(
      ErrorCode::unsupported_version, [&] { reader({.skip_damage = true}).read_record(); },
      "newer version"));

  broker->signal(SIGTERM);
  broker->finish();
  runnel::broker::Database{data() / "catalog.db", "", {}}.script(
      "PRAGMA user_version = 999; PRAGMA wal_checkpoint");
  EXPECT_TRUE(refuses_to_start(fmt::format("format version 999, and this Runnel reads up to {};",
                                           runnel::broker::migrations().size())));
}

using Ballast = StreamTest;

TEST_F(Ballast, TakesRealSpaceWhereAllocatingReservesNone) {
  broker->kill();
  broker =
      std::make_unique<Process>(broker_command(), [] { answer_system_call(SYS_fallocate, 0); });
  ASSERT_TRUE(eventually([&] { return broker->out().ends_with('\n'); })) << broker->err();
  const std::string bytes = read_file(data() / "ballast");
  std::set<std::string_view> different_blocks;
  for (std::size_t at = 0; at < bytes.size(); at += 4_KiB)
    different_blocks.insert(std::string_view{bytes}.substr(at, 4_KiB));
  EXPECT_EQ(different_blocks.size() * 4_KiB, 8_MiB);
}

using FullDisk = SmallDiskTest;

TEST_F(FullDisk, Fault5_BrokerGivesUpItsBallastToMakeTheFilesThatItStartsWith) {
  store({"kept"});
  broker->signal(SIGTERM);
  broker->finish();
  fs::remove(data() / "broker.address");
  fill_disk();
  ASSERT_NO_FATAL_FAILURE(start_broker());
  EXPECT_TRUE(complains(run({program("runnel"), "verify", data()}), 0, "in 1 records"));
}

TEST_F(FullDisk, Fault5_LogThatTheFirstReleaseLeftIsServedWithNoRoomToFoldIt) {
  broker->kill();
  const fs::path golden = golden_directory() / "version-1-killed";
  fs::copy(golden, data(), fs::copy_options::recursive | fs::copy_options::overwrite_existing);
  write_file(data() / "catalog.db-wal",
             read_file(golden / "catalog.db-wal") + std::string(1_MiB, 0));
  fs::remove(data() / "ballast");
  fill_disk();
  ASSERT_NO_FATAL_FAILURE(start_broker());
  EXPECT_EQ(stored(), numbered(0, 10));
  EXPECT_EQ(runnel({"topic", "delete", "t"}).status, 0);
}

TEST_F(FullDisk, Fault5_BrokerStartsWhenNoMoreFilesCanBeMade) {
  store({"kept"});
  broker->signal(SIGTERM);
  broker->finish();
  ASSERT_EQ(::mount(nullptr, data().c_str(), nullptr, MS_REMOUNT, "nr_inodes=64"), 0);
  for (int number = 0; std::ofstream{data() / std::to_string(number)};) ++number;
  ASSERT_NO_FATAL_FAILURE(start_broker());
  EXPECT_THAT(stored(), ElementsAre("kept"));
}

TEST_F(FullDisk, Fault5_WriterGetsATypedErrorAndResumesOnceThereIsRoom) {
  store({"before"});
  StreamWriter out = writer({.flush_interval = 1h});
  out.write_record("also before");
  out.commit();
  fill_disk();
  const std::string large(100_KiB, 'x');
  out.write_record(large);
  EXPECT_TRUE(fails_with(ErrorCode::disk_full, [&] { out.commit(); }, "No space left"));
  EXPECT_THAT(stored(), ElementsAre("before", "also before"));
  free_disk();
  out.close();
  EXPECT_TRUE(stored() == (Strings{"before", "also before", large}));
}

TEST_F(FullDisk, Fault5_BrokerStillReadsDeletesAndRestartsAndThenWritesAgain) {
  store(Strings(40, std::string(1_MiB, 'x')), {}, "large");
  store({"kept"});
  fill_disk();
  EXPECT_TRUE(complains(runnel({"produce", "t"}, "refused\n"), 1, "No space left"));
  restart_broker();
  EXPECT_TRUE(complains(runnel({"produce", "t"}, "refused\n"), 1, "writing resumes once"));
  EXPECT_EQ(runnel({"consume", "t", "--group", "g"}).out, "kept\n");
  EXPECT_EQ(runnel({"topic", "delete", "large"}).status, 0);
  EXPECT_TRUE(eventually([&] { return runnel({"produce", "t"}, "again\n").status == 0; }));
  EXPECT_THAT(stored(), ElementsAre("kept", "again"));
}

TEST_F(FullDisk, Fault5_DeletingWorksEvenIfSomethingElseTakesTheBallastsRoom) {
  store(Strings(40, std::string(1_MiB, 'x')));
  fill_disk();
  restart_broker();
  fill_disk();
  ASSERT_FALSE(exists(data() / "ballast"));
  EXPECT_EQ(runnel({"consume", "t", "--group", "g", "--count", "1"}).status, 0);
  EXPECT_EQ(run({program("runnel"), "verify", data()}).status, 0);

  EXPECT_EQ(runnel({"topic", "delete", "t"}).status, 0);
  EXPECT_TRUE(eventually([&] { return segment_files().empty(); }));
}

}  // namespace
}  // namespace runnel::test
