// The catalog's migrations, with no broker.
#include "broker/catalog/schema.h"

#include "broker/catalog/position_table.h"
#include "stream/base/temporary_directory.h"
#include "stream/base/topic_settings.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

class Schema : public testing::Test {
 protected:
  TemporaryDirectory directory{temporary_files(), "runnel-schema"};
  runnel::broker::Catalog catalog{directory.path() / "new.db", "", {}};
};

std::vector<std::string> all_columns_of(runnel::broker::Catalog& catalog) {
  return catalog.column<std::string>(
      "SELECT printf('%s.%s %s %d %s', t.name, c.name, c.type, c.pk, ifnull(c.dflt_value, 'NULL')) "
      "FROM sqlite_master t, pragma_table_info(t.name) c "
      "WHERE t.type = 'table' AND t.name != 'journal' ORDER BY t.name, c.cid");
}

TEST_F(Schema, EachTopicSettingHasAColumnWhoseDefaultIsThatOfTheSetting) {
  const auto first_columns =
      catalog.column<std::string>("SELECT name FROM pragma_table_info('topics')");
  catalog.migrate();
  for_each_topic_setting([&](const auto& setting) {
    if (std::ranges::count(first_columns, setting.stored_name) > 0) return;
    const std::string number = std::to_string(setting.to_number(TopicRules{}.*setting.value));
    EXPECT_THAT(catalog.column<std::string>(
                    "SELECT dflt_value FROM pragma_table_info('topics') WHERE name = ?",
                    std::string{setting.stored_name}),
                testing::ElementsAre(number))
        << "add a step to broker/catalog/schema.cpp: ALTER TABLE topics ADD COLUMN "
        << setting.stored_name << " DEFAULT " << number;
  });
}

TEST_F(Schema, EachTableHasThePrimaryKeyThatAJournalNeeds) {
  catalog.migrate();
  EXPECT_THAT(
      catalog.column<std::string>(
          "SELECT name FROM sqlite_master t WHERE type = 'table' AND name != 'sqlite_sequence' "
          "AND NOT EXISTS (SELECT 1 FROM pragma_table_info(t.name) WHERE pk > 0)"),
      testing::IsEmpty());
}

// A journal's entries name no columns, so their order must be the same in every copy.
TEST_F(Schema, ReleasedStepsGiveTheColumnsThatTheReleaseHad) {
  const std::filesystem::path path = directory.path() / "released.db";
  std::filesystem::copy_file(golden_directory() / "version-2-journal/catalog0/catalog.db", path);
  runnel::broker::Catalog released{path, "", path};
  catalog.migrate_to(3);
  EXPECT_EQ(all_columns_of(catalog), all_columns_of(released));
}

TEST_F(Schema, KafkaOffsetOfVersion2IsTakenOutOfItsNote) {
  using runnel::broker::PositionNote;
  const std::string metadata{"two words\0\xff", 11};
  const std::vector<std::pair<std::string, PositionNote>> notes{
      {"7 " + metadata, {metadata, 0}},
      {"99 ", {"", 92}},
      {"9223372036854775807 x", {"x", INT64_MAX - 7}},
      {"", {}}};
  catalog.migrate_to(2);
  for (std::uint32_t partition = 0; partition < notes.size(); ++partition) {
    catalog.write("INSERT INTO slots VALUES ('g', 1, ?, 7, 1, 0, 0, 0, 0, ?)", partition,
                  std::span<const char>{notes[partition].first});
  }
  catalog.migrate();
  for (std::uint32_t partition = 0; partition < notes.size(); ++partition) {
    EXPECT_EQ(
        runnel::broker::PositionTable{catalog}.note("g", runnel::broker::TopicKey{1}, partition),
        notes[partition].second)
        << partition;
  }
}

}  // namespace
}  // namespace runnel::test
