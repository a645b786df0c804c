#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

class Reviews : public testing::Test {
 protected:
  [[nodiscard]] std::string in(const std::string& name) const { return directory_.path() / name; }
  [[nodiscard]] Finished sort(Strings arguments) const {
    arguments.insert(arguments.begin(), {program("reviews"), "--out", in("out")});
    return run(arguments);
  }
  [[nodiscard]] Strings sorted_side(const std::string& side) const {
    Strings lines = split_lines(read_file(in("out/" + side + ".json")));
    std::ranges::sort(lines);
    return lines;
  }

 private:
  TemporaryDirectory directory_{std::filesystem::temp_directory_path(), "runnel-reviews"};
};

TEST_F(Reviews, AllBrokersGiveTheSameTwoSetsWhereverTheSubscribersAre) {
  std::optional<std::pair<Strings, Strings>> first;
  for (const char* kind : {"sync", "ordered", "unordered"}) {
    for (const char* remote : {"none", "old", "new", "both"}) {
      const Finished result = sort({"--generate", "1000", "--broker", kind, "--remote", remote});
      ASSERT_EQ(result.status, 0) << result.err;
      EXPECT_THAT(result.out, HasSubstr("synthetic"));
      const std::pair sides{sorted_side("old"), sorted_side("new")};
      EXPECT_TRUE(sides == first.value_or(sides)) << kind << ' ' << remote;
      first = sides;
    }
  }
  EXPECT_EQ(first->first.size() + first->second.size(), 1000);
  EXPECT_FALSE(first->first.empty() || first->second.empty());
}

TEST_F(Reviews, CutOffIsNewBadLinesAreNamedAndTheRestGoOn) {
  const std::string before = R"({"unixReviewTime":  1362268799, "reviewText": "\u00e9"})";
  const std::string at = R"({"unixReviewTime": 1362268800})";
  write_file(in("a.json"), "\xef\xbb\xbf" + before + "\r\n\r\n{broken\n{}\n" + at);
  write_file(in("b.json.gz"), run({"gzip"}, at + '\n').out);
  const Finished result = sort({in("a.json"), in("b.json.gz")});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, testing::AllOf(HasSubstr("a.json:3: not JSON"), HasSubstr("a.json:4: ")));
  EXPECT_EQ(split_lines(result.out).size(), 7);
  EXPECT_THAT(sorted_side("old"), ElementsAre(before));
  EXPECT_THAT(sorted_side("new"), ElementsAre(at, at));

  EXPECT_EQ(sort({"--cutoff", "1362268801", "--remote", "old", in("b.json.gz")}).status, 0);
  EXPECT_THAT(sorted_side("old"), ElementsAre(at));
  EXPECT_TRUE(complains(sort({in("out/old.json")}), 1, "would be overwritten"));
  const std::string member = read_file(in("b.json.gz"));
  write_file(in("c.json.gz"), member + member + 'x' + member);
  EXPECT_THAT(sort({in("c.json.gz")}).err, HasSubstr("c.json.gz:3: cannot read on"));
  std::filesystem::resize_file(in("b.json.gz"), 20);
  EXPECT_THAT(sort({in("b.json.gz")}).err, HasSubstr("b.json.gz:1: cannot read on"));
}

}  // namespace
}  // namespace runnel::test
