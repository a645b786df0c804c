// The catalog's database and log as files: their checksums, other programs, and snapshots.
#include <runnel/maintenance.h>
#include <sqlite3.h>

#include <csignal>
#include <fstream>
#include <future>

#include "broker/catalog/catalog.h"
#include "broker/catalog/checksummed_vfs.h"
#include "broker/catalog/topic_table.h"
#include "stream/client.h"
#include "tests/support/stream_fixture.h"
#include "tests/support/system_calls.h"

namespace runnel::test {
namespace {

namespace fs = std::filesystem;
using runnel::broker::CatalogFailure;
using runnel::broker::Database;

/// The code of the CatalogFailure that `call` throws.
std::optional<ErrorCode> catalog_failure_of(const std::function<void()>& call) {
  try {
    call();
    return std::nullopt;
  } catch (const CatalogFailure& failure) {
    return failure.error().code();
  }
}

/// A catalog with no broker, and with a value that takes many pages.
class CatalogPages : public StreamTest {
 protected:
  void SetUp() override {
    reopen();
    database().script("CREATE TABLE long_value(bytes)");
    database().query("INSERT INTO long_value VALUES (?)", value).step();
  }

  [[nodiscard]] fs::path path() const { return scratch() / "catalog.db"; }
  [[nodiscard]] fs::path log_path() const { return scratch() / "catalog.db-wal"; }
  Database& database() { return catalog->database(); }
  void reopen() { catalog.emplace(path(), "", path()); }
  void fold_and_close() {
    database().fold_log_on_close(true);
    catalog.reset();
  }

  std::string read_value() {
    runnel::broker::Query row = database().query("SELECT bytes FROM long_value");
    row.step();
    return row.get<std::string>();
  }

  int read_through_vfs(int size, std::int64_t position) {
    sqlite3* connection = nullptr;
    sqlite3_open_v2(path().c_str(), &connection, SQLITE_OPEN_READONLY,
                    runnel::broker::checksummed_vfs(""));
    sqlite3_file* file = nullptr;
    sqlite3_file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file));
    std::string bytes(size, '\0');
    const int result = file->pMethods->xRead(file, bytes.data(), size, position);
    sqlite3_close(connection);
    if (result == SQLITE_OK) {
      EXPECT_TRUE(bytes == read_file(path()).substr(position, size));
    }
    return result;
  }

  const std::string value = std::string(20'000, 'x') + "needle" + std::string(20'000, 'y');
  std::optional<runnel::broker::Catalog> catalog;
};

TEST_F(CatalogPages, ReadOfAnySizeAndPositionIsChecked) {
  fold_and_close();
  const std::vector<std::pair<int, std::int64_t>> reads{{1, 5120},    {1020, 5120}, {1024, 5120},
                                                        {1024, 5000}, {4, 6140},    {4096, 4096}};
  for (const auto& [size, position] : reads) EXPECT_EQ(read_through_vfs(size, position), SQLITE_OK);
  flip_bit(path(), 5500);
  for (const auto& [size, position] : reads)
    EXPECT_EQ(read_through_vfs(size, position), SQLITE_CORRUPT) << size << " at " << position;
  EXPECT_EQ(read_through_vfs(1024, 4096), SQLITE_OK);
}

TEST_F(CatalogPages, FlippedBitInALongValueIsNoticed) {
  fold_and_close();
  flip_bit(path(), read_file(path()).find("needle"));
  reopen();
  EXPECT_EQ(catalog_failure_of([&] { read_value(); }), ErrorCode::damaged);
}

TEST_F(CatalogPages, FileThatEndsInsideItsLastPageIsNoticed) {
  fold_and_close();
  resize_file(path(), file_size(path()) - 1000);
  reopen();
  EXPECT_EQ(catalog_failure_of([&] { read_value(); }), ErrorCode::damaged);
}

TEST_F(CatalogPages, BitThatFlipsInTheLogIsNotFoldedIn) {
  flip_bit(log_path(), read_file(log_path()).find("needle"));
  EXPECT_EQ(catalog_failure_of([&] { database().fold_log(); }), ErrorCode::damaged);
}

TEST_F(CatalogPages, TornFirstPageIsMendedFromTheLog) {
  catalog.reset();
  flip_bit(path(), 16);
  reopen();
  EXPECT_TRUE(read_value() == value);
}

TEST_F(CatalogPages, TransactionLargerThanTheCacheSurvivesACrash) {
  database().script(
      "PRAGMA cache_size = 10; BEGIN; UPDATE long_value SET bytes = replace(bytes, 'x', 'a');"
      "UPDATE long_value SET bytes = replace(bytes, 'y', 'b'); COMMIT;");
  reopen();
  EXPECT_TRUE(read_value() == std::string(20'000, 'a') + "needle" + std::string(20'000, 'b'));
}

TEST_F(CatalogPages, Fault5_QuotaAndLackOfSpaceAtASyncAreAFullDisk) {
  for (const int call : {SYS_pwrite64, SYS_fdatasync}) {
    for (const int reason : {ENOSPC, EDQUOT, EIO}) {
      const auto commit = [&] {
        ASSERT_TRUE(answer_system_call(call, reason));
        // Some builds of SQLite sync with this one.
        ASSERT_TRUE(answer_system_call(SYS_fsync, reason));
        database().script("INSERT INTO long_value VALUES (1)");
        database().sync_log();
      };
      EXPECT_EQ(std::async(std::launch::async, catalog_failure_of, commit).get(),
                reason == EIO ? ErrorCode::io_error : ErrorCode::disk_full)
          << "call " << call << ", errno " << reason;
      reopen();
    }
  }
}

class CatalogFile : public StreamTest {
 protected:
  [[nodiscard]] Finished look() const {
    return run({"sqlite3", data() / "catalog.db", "SELECT min(name) FROM topics"});
  }

  void restore_what_the_first_release_left() {
    broker->kill();
    fs::remove_all(data());
    fs::copy(golden_directory() / "version-1-killed", data(), fs::copy_options::recursive);
  }

  /// Runs `sql` on the catalog while the broker is stopped.
  void alter_catalog(const std::string& sql) {
    broker->signal(SIGTERM);
    broker->finish();
    {
      runnel::broker::Catalog catalog{data() / "catalog.db", "", {}};
      catalog.database().script(sql);
      catalog.close_cleanly();
    }
    start_broker();
  }

  [[nodiscard]] std::uint64_t bytes_moved_by_broker() const {
    std::ifstream counters{fmt::format("/proc/{}/io", broker->pid())};
    std::string name;
    std::uint64_t read = 0;
    std::uint64_t written = 0;
    EXPECT_TRUE(counters >> name >> read >> name >> written);
    return read + written;
  }

  static std::string snapshot_part(Client& tool, std::uint64_t position) {
    return tool.request<wire::SnapshotPartT>(wire::ReadSnapshotT{.position = position}).bytes;
  }
};

TEST_F(CatalogFile, LookingWithTheShellHarmsNothingAfterAKill) {
  store(numbered(0, 100), {.flush_bytes = 1});
  EXPECT_THAT(look().err, HasSubstr("locked"));
  broker->kill();
  EXPECT_EQ(look().out, "t\n");
  EXPECT_EQ(run({program("runnel"), "verify", data()}).status, 0);
  ASSERT_NO_FATAL_FAILURE(start_broker());
  EXPECT_EQ(stored(), numbered(0, 100));
}

TEST_F(CatalogFile, LogThatTheFirstReleaseLeftOpensWholeAndIsThenSafeToLookAt) {
  restore_what_the_first_release_left();
  EXPECT_EQ(verify_store(data()).records, 10);
  ASSERT_NO_FATAL_FAILURE(start_broker());
  EXPECT_EQ(stored(), numbered(0, 10));
  broker->kill();
  EXPECT_EQ(look().out, "t\n");
  ASSERT_NO_FATAL_FAILURE(start_broker());
  EXPECT_EQ(runnel({"consume", "t", "--group", "g"}).out, as_lines(numbered(7, 10)));
}

TEST_F(CatalogFile, SnapshotCostsNoRoundMoreThanAPartOfTheCatalog) {
  alter_catalog("CREATE TABLE padding AS SELECT zeroblob(16000000)");
  Client tool{address, {}};
  std::uint64_t before = bytes_moved_by_broker();
  tool.request(wire::TakeSnapshotT{});
  std::uint64_t size = 0;
  for (std::size_t last = 1; last > 0; size += last) {
    const std::uint64_t now = bytes_moved_by_broker();
    ASSERT_LT(now - std::exchange(before, now), 4_MiB);
    last = snapshot_part(tool, size).size();
  }
  EXPECT_GT(size, 16'000'000);
}

TEST_F(CatalogFile, SnapshotStandsStillWhileItsToolStallsAndTheLogIsFolded) {
  // Beyond the snapshot's first part, t gets pages in the database and u gets pages in the log.
  alter_catalog("CREATE TABLE padding AS SELECT zeroblob(2000000)");
  store(numbered(0, 200), {.flush_bytes = 1});
  broker->signal(SIGTERM);
  broker->finish();
  start_broker();
  store(numbered(200, 400), {.flush_bytes = 1}, "u");
  Client tool{address, {}};
  tool.request(wire::TakeSnapshotT{});
  std::string image = snapshot_part(tool, 0);

  admin().delete_topic("t");
  const auto log_salt = [&] {
    std::string header(24, '\0');
    std::ifstream{data() / "catalog.db-wal"}.read(header.data(), std::ssize(header));
    return header;
  };
  StreamWriter out = writer({.durability = Durability::buffered}, "busy");
  for (int folds = 0; folds < 2; ++folds) {
    ASSERT_TRUE(eventually([&, before = log_salt()] {
      for (int commits = 0; commits < 100; ++commits) {
        out.write_record("x");
        out.commit();
      }
      return log_salt() != before;
    }));
  }
  EXPECT_LE(file_size(data() / "catalog.db-wal"), 8_MiB);

  for (std::string part; !(part = snapshot_part(tool, image.size())).empty();) image += part;
  write_file(scratch() / "image.db", image);
  runnel::broker::Catalog copy{scratch() / "image.db", "", {}};
  copy.check_integrity();
  Strings topics;
  for (const auto& topic : broker::TopicTable{copy}.all())
    topics.push_back(fmt::format("{} {}", topic.name, topic.head.ends.at(0)));
  EXPECT_THAT(topics, testing::UnorderedElementsAre("t 200", "u 200"));
}

TEST_F(CatalogFile, SnapshotHoldsWhatOnlyTheLogOfAKilledBrokerHad) {
  store(numbered(0, 50), {.flush_bytes = 1});
  restart_broker();
  EXPECT_EQ(verify_store(data()).records, 50);
}

}  // namespace
}  // namespace runnel::test
