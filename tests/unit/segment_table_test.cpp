#include "broker/catalog/segment_table.h"

#include <gmock/gmock.h>

#include "broker/catalog/object_table.h"
#include "broker/catalog/schema.h"
#include "stream/base/temporary_directory.h"

namespace runnel::broker {
namespace {

// Each form that a segment and its object had in format 2. Segment 10 has been forgotten.
constexpr const char* segments_of_format_2 = R"sql(
  INSERT INTO segments(id, topic, writer, state, first_flush, last_flush, object) VALUES
    (1, 1, 7, 'open', 0, 0, NULL), (2, 1, 0, 'sealed', NULL, NULL, NULL),
    (3, 1, 7, 'sealed', NULL, NULL, NULL), (4, 1, 7, 'sealed', 1, 1, NULL),
    (5, 1, 7, 'sealed', 2, 2, 50), (6, 1, 0, 'sealed', 3, 3, 60), (7, 1, 7, 'sealed', 4, 4, 70),
    (8, 1, 7, 'deleting', 5, 5, 80), (9, 1, 7, 'deleting', 6, 6, 90), (10, 1, 7, 'open', 7, 7, NULL);
  DELETE FROM segments WHERE id = 10;
  INSERT INTO objects(id, segment, state) VALUES
    (50, 5, 0), (51, 5, 3), (60, 6, 1), (70, 7, 2), (80, 8, 2), (90, 9, 0), (100, 10, 4);
  PRAGMA user_version = 2;
)sql";

class SegmentsOfFormat2 : public testing::Test {
 protected:
  SegmentsOfFormat2() {
    open();
    catalog->database().script(migrations()[1].sql);
    migrations()[2].code(*catalog);
    catalog->database().script(segments_of_format_2);
    catalog->close_cleanly();
    open();
  }
  void open() {
    const std::filesystem::path path = directory.path() / catalog_file;
    catalog.emplace(path, "", path);
  }
  std::vector<std::uint64_t> objects_where(bool StoredObject::* flag) {
    std::vector<std::uint64_t> ids;
    for (const StoredObject& object : ObjectTable{*catalog}.all()) {
      if (object.*flag) ids.push_back(object.id);
    }
    return ids;
  }

  TemporaryDirectory directory{temporary_files(), "runnel-test"};
  std::optional<Catalog> catalog;
};

TEST_F(SegmentsOfFormat2, EachGetsItsOneStateAndNoIdIsUsedAgain) {
  catalog->migrate();
  EXPECT_THAT(catalog->column<std::string>("SELECT state FROM segments ORDER BY id"),
              testing::ElementsAre("open", "draft", "empty", "sealed", "uploading", "uploaded",
                                   "cold", "deleting", "deleting"));
  EXPECT_EQ(SegmentTable{*catalog}.add(TopicKey{1}, WriterId{7}), SegmentId{11});
}

TEST_F(SegmentsOfFormat2, TheirObjectsReadAlikeBeforeAndAfterTheMigration) {
  for (const bool is_migrated : {false, true}) {
    if (is_migrated) catalog->migrate();
    EXPECT_THAT(objects_where(&StoredObject::is_finished), testing::ElementsAre(60, 70, 80, 100));
    EXPECT_THAT(objects_where(&StoredObject::is_needed), testing::ElementsAre(50, 60, 70, 80, 90));
    EXPECT_TRUE(SegmentTable{*catalog}.is_sealed(SegmentId{7}));
    EXPECT_FALSE(SegmentTable{*catalog}.is_sealed(SegmentId{8}));
  }
}

TEST_F(SegmentsOfFormat2, NoneSkipsItsUploadOrComesBackFromDeleting) {
  catalog->migrate();
  const SegmentTable segments{*catalog};
  // A broken rule ends the process here, as it does in every test that ctest runs.
  const auto change = [&](std::uint64_t segment, SegmentState state) {
    ::setenv("RUNNEL_ABORT_ON_BUG", "1", 1);  // NOLINT(concurrency-mt-unsafe)
    segments.change(SegmentId{segment}, state);
  };
  EXPECT_DEATH(change(4, SegmentState::cold), "is sealed never becomes cold");
  EXPECT_DEATH(change(8, SegmentState::sealed), "is deleting never becomes sealed");
  EXPECT_DEATH(change(10, SegmentState::deleting), "a bug in Runnel");
  EXPECT_EQ(segments.state_of(SegmentId{4}), SegmentState::sealed);
}

}  // namespace
}  // namespace runnel::broker
