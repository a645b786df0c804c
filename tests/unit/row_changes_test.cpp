#include "broker/catalog/row_changes.h"

#include <gmock/gmock.h>

#include "stream/base/temporary_directory.h"

namespace runnel::broker {
namespace {

// The column that is added is missing from the stored rows, as in a catalog of version 1.
constexpr const char* tables = R"sql(
  PRAGMA page_size = 1024;
  CREATE TABLE numbered(id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, value);
  CREATE TABLE keyed(value, a INTEGER, b TEXT, PRIMARY KEY (b, a)) WITHOUT ROWID;
  INSERT INTO numbered VALUES (1, 'old', 1), (2, 'gone', 2);
  INSERT INTO keyed VALUES (1, 1, 'old'), (2, 2, 'moved'), (3, 3, 'gone');
  ALTER TABLE numbered ADD COLUMN added DEFAULT 7;
  ALTER TABLE keyed ADD COLUMN added DEFAULT 7;
)sql";

class CatalogRowChanges : public testing::Test {
 protected:
  CatalogRowChanges() {
    original.script(tables);
    copy.script(tables);
  }

  std::string record(const std::string& sql) {
    RowChanges changes{original};
    changes.start_recording();
    original.script(sql);
    return changes.take();
  }

  static std::vector<std::string> rows_of(Database& database) {
    std::vector<std::string> rows;
    for (Query query = database.query(
             "SELECT id || quote(name) || quote(value) || quote(added) FROM numbered UNION ALL "
             "SELECT a || quote(b) || quote(value) || quote(added) FROM keyed UNION ALL "
             "SELECT seq FROM sqlite_sequence");
         query.step();)
      rows.push_back(query.get<std::string>());
    return rows;
  }

  TemporaryDirectory scratch{temporary_files(), "runnel-test"};
  Database original{scratch.path() / "original", "", "original"};
  Database copy{scratch.path() / "copy", "", "copy"};
};

TEST_F(CatalogRowChanges, CopyEndsUpAsTheOriginal) {
  const std::string changes = record(R"sql(
    UPDATE numbered SET value = NULL, name = NULL WHERE id = 1;
    INSERT INTO numbered(name, value) VALUES ('old', x''), ('', x'00ff'), ('brief', -1);
    DELETE FROM numbered WHERE name = 'brief';
    REPLACE INTO numbered VALUES (2, 'new', 9223372036854775807, '7');
    UPDATE keyed SET value = 'text' WHERE b = 'old';
    UPDATE keyed SET a = 5 WHERE b = 'moved';
    DELETE FROM keyed WHERE b = 'gone';
    REPLACE INTO keyed VALUES (x'01', 9, 'new', NULL);
    VACUUM;)sql");
  ASSERT_NE(rows_of(copy), rows_of(original));
  RowChanges{copy}.replay(changes);
  EXPECT_EQ(rows_of(copy), rows_of(original));
}

TEST_F(CatalogRowChanges, ThoseThatDoNotFitAreDamage) {
  const std::string changes = record("DELETE FROM keyed WHERE b = 'gone'");
  RowChanges replaying{copy};
  for (std::size_t size = 1; size < changes.size(); ++size)
    EXPECT_THROW(replaying.replay(changes.substr(0, size)), CatalogFailure);
  replaying.replay(changes);
  EXPECT_THROW(replaying.replay(changes), CatalogFailure);
}

}  // namespace
}  // namespace runnel::broker
