#include <fcntl.h>
#include <runnel/format/batch.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <csignal>

#include "stream/protocol/credentials.h"
#include "tests/support/log_model.h"
#include "tests/support/small_disk.h"

namespace runnel::test {
namespace {

namespace fs = std::filesystem;
using testing::Not;
using testing::UnorderedElementsAre;

class Following : public StreamTest {
 protected:
  [[nodiscard]] fs::path at(const std::string& name) const { return scratch() / "logs" / name; }

  void add(const std::string& name, std::string_view text) const {
    create_directories(at(name).parent_path());
    append_to(at(name), text);
  }
  void move(const std::string& from, const std::string& to) const { rename(at(from), at(to)); }
  void pack(const std::string& from, const std::string& to) const {
    write_file(at(to), gzipped(read_file(at(from))));
    remove(at(from));
  }
  void link(const std::string& target, const std::string& name) const {
    create_symlink(target, at("next"));
    move("next", name);
  }

  void start(const Strings& names, Strings words = {}, const std::function<void()>& prepare = {}) {
    words.insert(words.begin(), {"produce", "t", "--follow", "--source", "here"});
    for (const std::string& name : names) words.push_back(at(name));
    shipper = std::make_unique<Process>(command(words), prepare);
  }
  Strings shipped(std::size_t count) {
    admin().create_topic("t");
    EXPECT_TRUE(eventually([&] { return admin().describe_topic("t").records() >= count; }))
        << shipper->err();
    return stored();
  }
  void kill_after(std::size_t count) {
    shipped(count);
    shipper->kill();
  }
  [[nodiscard]] bool says(std::string_view text) const {
    return eventually([&] { return shipper->err().find(text) != std::string::npos; });
  }
  /// The file must start with the lines "one" and "two", which count as shipped.
  void store_as_version_2(const std::string& name, const std::string& last_passed) {
    struct stat older{};
    struct stat file{};
    ::stat(at(last_passed).c_str(), &older);
    ::stat(at(name).c_str(), &file);
    const struct {
      std::int64_t horizon;
      std::uint64_t inode, offset;
      std::uint32_t head_bytes, head_crc, tail_crc, is_rotated;
    } place{older.st_mtim.tv_sec * 1'000'000'000 + older.st_mtim.tv_nsec,
            file.st_ino,
            8,
            4,
            format::crc32c("one\n"),
            format::crc32c("one\ntwo\n"),
            0};
    AtomicWriter writer = Producer{address}.open_atomic({"t"});
    writer.set_bookmark("file/" + fingerprint_of("here\n" + at(name).native()),
                        {reinterpret_cast<const char*>(&place), sizeof place});
    writer.commit();
  }

  std::unique_ptr<Process> shipper;
};

TEST_F(Following, LinkToADirectoryIsFollowedAsItIsTurnedAndTurnedBack) {
  add("r1/web.log", "one\n");
  link("r1", "current");
  start({"current/web.log"});
  shipped(1);
  add("r2/web.log", "two\n");
  link("r2", "current");
  kill_after(2);
  add("r2/web.log", "three\n");
  add("r3/web.log", "four\n");
  add("r4/web.log", "five\n");
  link("r4", "current");
  start({"current/web.log"});
  shipped(5);
  link("r1", "current");
  add("r1/web.log", "six\n");
  EXPECT_THAT(shipped(6), ElementsAre("one", "two", "three", "four", "five", "six"));
}

TEST_F(Following, PatternMatchesLaterFilesAndAHeaderNamesEach) {
  add("a/day_1.txt", "same\n");
  add("a/notes", "unwanted\n");
  start({"*/day_*.txt"});
  shipped(1);
  add("b/day_2.txt", "same\n");
  kill_after(2);
  add("a/day_1.txt", "late\n");
  move("a/day_1.txt", "a/done");
  add("b/day_3.txt", "rotated\n");
  move("b/day_3.txt", "b/day_3.txt.1");
  add("b/day_3.txt", "last\n");
  start({"*/day_*.txt"});
  shipped(5);
  const auto from = [&](const char* value, const char* name) {
    return HasSubstr(fmt::format(R"("value":"{}","headers":[{{"name":"file","value":"{}"}}])",
                                 value, at(name).native()));
  };
  EXPECT_THAT(split_lines(runnel({"consume", "t", "--json"}).out),
              UnorderedElementsAre(from("same", "a/day_1.txt"), from("same", "b/day_2.txt"),
                                   from("late", "a/day_1.txt"), from("rotated", "b/day_3.txt"),
                                   from("last", "b/day_3.txt")));
}

TEST_F(Following, DirectoryTakesOverTheNamesPlacesAndKnowsTheirRotatedFiles) {
  add("app.log", "one\n");
  start({"app.log"});
  kill_after(1);
  add("app.log", "two\n");
  pack("app.log", "app.log.1.gz");
  add("app.log", "three\n");
  add("web.log", "four\n");
  start({""});
  EXPECT_THAT(shipped(4), UnorderedElementsAre("one", "two", "three", "four"));
}

TEST_F(Following, MoreFilesThanACommitHasBookmarksOrTheProcessHasDescriptors) {
  const auto few_descriptors = [] {
    const rlimit files{200, 200};
    ::setrlimit(RLIMIT_NOFILE, &files);
  };
  constexpr std::size_t files = 1200;
  for (std::size_t round = 0; round < 2; ++round) {
    for (std::size_t file = 0; file < files; ++file)
      add(fmt::format("{}.log", file), fmt::format("record {}\n", round * files + file));
    start({"*.log"}, {}, few_descriptors);
    kill_after((round + 1) * files);
  }
  const Strings lines = stored();
  EXPECT_EQ(lines.size(), 2 * files);
  EXPECT_EQ(std::set(lines.begin(), lines.end()).size(), 2 * files);
}

TEST_F(Following, MissedRotationsAreShippedUnderAnyNamesAndNeighboursAreNot) {
  add("app.log", "heading\none\n");
  start({"app.log"});
  kill_after(2);
  add("app.log", "two\n");
  pack("app.log", "app-3.log.gz");
  add("app.log", "heading\nthree\n");
  add("app-4711.log", "heading\nunwanted\n");
  add("other.log", "heading\nunwanted\n");
  pack("app.log", "app-2.log.gz");
  add("app.log", "heading\nfour\n");
  move("app.log", "app-1.log");
  add("app.log", "five\n");
  start({"app.log"});
  EXPECT_THAT(shipped(8),
              ElementsAre("heading", "one", "two", "heading", "three", "heading", "four", "five"));
}

TEST_F(Following, RotatedFileThatIsMissingOrCannotBeUnpackedIsNamed) {
  add("app.log", "one\n");
  start({"app.log"});
  kill_after(1);
  move("app.log", "app.log.5");
  add("app.log.3.xz", "\3757zXZ and so on");
  const std::string whole = gzipped("two\n");
  add("app.log.2.gz", whole.substr(0, whole.size() - 8));
  // This is "three\n" in zstd.
  add("app.log.1.zst", std::string_view{"\x28\xb5\x2f\xfd\x20\x06\x31\0\0three\n", 15});
  add("app.log", "four\n");
  start({"app.log"});
  EXPECT_THAT(shipped(4), UnorderedElementsAre("one", "two", "three", "four"));
  EXPECT_TRUE(says("app.log.4' is missing"));
  EXPECT_TRUE(says("app.log.3.xz' is not shipped"));
  EXPECT_TRUE(says("app.log.2.gz' is damaged or cut off"));
}

TEST_F(Following, MissingDirectoryAndUnreadableFileStopNothingElse) {
  add("a/out.log", "a1\n");
  add("b/out.log", "b1\n");
  add("c/out.log", "c1\n");
  permissions(at("c/out.log"), fs::perms::none);
  start({"a/out.log", "b/out.log", "c/out.log", "d/out.log"}, {}, drop_file_privileges);
  shipped(2);
  remove_all(at("a"));
  add("b/out.log", "b2\n");
  shipped(3);
  EXPECT_TRUE(says("Permission denied"));
  permissions(at("c/out.log"), fs::perms::owner_all);
  add("a/out.log", "a2\n");
  add("d/out.log", "d1\n");
  EXPECT_THAT(shipped(6), UnorderedElementsAre("a1", "a2", "b1", "b2", "c1", "d1"));
}

TEST_F(Following, BadLineStopsOnlyItsFileAndALongOneIsPassedOver) {
  add("a.log", "k=one\nno separator\nk=held\n");
  add("b.log", "k=" + std::string(max_record_bytes + 5, 'x'));
  start({"a.log", "b.log"}, {"--key-separator", "="});
  EXPECT_TRUE(says("stopped at the line at byte 6"));
  add("b.log", "=rest\nk=two\n");
  EXPECT_THAT(shipped(2), ElementsAre("one", "two"));
  EXPECT_TRUE(says("over the limit of 64 MiB"));
}

TEST_F(Following, WaitsForABrokerThatIsAwayAtItsStartAndLater) {
  add("app.log", "one\n");
  broker->kill();
  start({"app.log"}, {"--reconnect-timeout", "100ms"});
  EXPECT_TRUE(says("keeps trying"));
  start_broker();
  shipped(1);
  EXPECT_TRUE(says("shipping again"));
  broker->kill();
  add("app.log", "two\n");
  EXPECT_TRUE(says("shipping again\nrunnel: "));
  add("app.log", "three\n");
  remove(at("app.log"));
  add("app.log", "four\n");
  start_broker();
  EXPECT_THAT(shipped(4), ElementsAre("one", "two", "three", "four"));
}

TEST_F(Following, HoldsAFileThatComesAndGoesWhileTheBrokerIsAway) {
  add("first", "one\n");
  start({""});
  shipped(1);
  broker->kill();
  add("second", "two\n");
  EXPECT_TRUE(says("keeps trying"));
  add("third", "three\n");
  const fs::path descriptors = fmt::format("/proc/{}/fd", shipper->pid());
  EXPECT_TRUE(eventually([&] {
    return std::ranges::any_of(fs::directory_iterator{descriptors}, [&](const fs::path& open) {
      std::error_code is_closed;
      return equivalent(open, at("third"), is_closed);
    });
  }));
  remove(at("third"));
  start_broker();
  EXPECT_THAT(shipped(3), UnorderedElementsAre("one", "two", "three"));
}

TEST_F(Following, ExitsWhenItsBrokerComesBackWithAnotherStore) {
  add("app.log", "one\n");
  start({"app.log"}, {"--reconnect-timeout", "100ms"});
  shipped(1);
  broker->kill();
  remove_all(data());
  start_broker();
  add("app.log", "two\n");
  const Finished result = shipper->finish();
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("another store"));
}

TEST_F(Following, LinesThatAreWrittenOverPaddingComeWithoutIt) {
  add("app.log", "");
  resize_file(at("app.log"), 1_MiB);
  const Descriptor file{::open(at("app.log").c_str(), O_RDWR | O_CLOEXEC)};
  auto* const bytes =
      static_cast<char*>(::mmap(nullptr, 1_MiB, PROT_WRITE, MAP_SHARED, file.get(), 0));
  start({"app.log"});
  std::ranges::copy(std::string_view{"one\ntw"}, bytes);
  shipped(1);
  std::ranges::copy(std::string_view{"o\n"}, bytes + 6);
  shipped(2);
  ::munmap(bytes, 1_MiB);
  add("app.log", "behind the padding\n");
  EXPECT_THAT(shipped(3), ElementsAre("one", "two", "behind the padding"));
}

TEST_F(Following, CarriesOnFromAPlaceThatVersion2Stored) {
  add("r1/app.log.1", "from before the first run\n");
  add("r1/app.log", "one\ntwo\n");
  link("r1", "current");
  store_as_version_2("r1/app.log", "r1/app.log.1");

  add("r1/app.log", "three\n");
  pack("r1/app.log.1", "r1/app.log.3.gz");
  move("r1/app.log", "r1/app.log.2");
  add("r1/app.log.1", "four\n");
  add("r1/app.log", "five\n");
  start({"current/app.log"});
  kill_after(3);
  add("r1/app.log", "six\n");
  start({"current/app.log"});
  EXPECT_THAT(shipped(4), ElementsAre("three", "four", "five", "six"));
  EXPECT_THAT(shipper->err(), Not(HasSubstr("not shipped")));
}

TEST_F(Following, WhatVersion2LeftUnreadBehindATurnedLinkIsNamed) {
  add("r1/log/app.log", "one\ntwo\n");
  store_as_version_2("r1/log/app.log", "none");
  add("r2/log/app.log", "one\ntwo\nunread\n");
  store_as_version_2("r2/log/app.log", "none");
  add("r3/log/app.log", "between\n");
  add("r4/log/app.log", "new\n");
  link("r4/log", "current");
  start({"current/app.log"});
  EXPECT_THAT(shipped(1), ElementsAre("new"));
  EXPECT_TRUE(says("0.2.0 followed '" + at("r2/log/app.log").native()));
  EXPECT_TRUE(says("r3/log/app.log' is not shipped"));
  EXPECT_THAT(shipper->kill().err, Not(HasSubstr("followed '" + at("r1").native())));
  start({"current/app.log", "r2/log/app.log"});
  EXPECT_THAT(shipped(2), ElementsAre("new", "unread"));
}

TEST_F(Following, CompressedRotationWithAnUnrelatedNameIsNamed) {
  add("app.log", "one\n");
  start({"app.log"});
  kill_after(1);
  add("app.log", "two\n");
  pack("app.log", "spring.gz");
  add("app.log", "three\n");
  pack("app.log", "summer.gz");
  add("app.log", "four\n");
  start({"app.log"});
  EXPECT_THAT(shipped(3), ElementsAre("one", "two", "four"));
  EXPECT_TRUE(says("summer.gz' is not shipped"));
}

using FollowingOnASmallDisk = SmallDiskTest;

TEST_F(FollowingOnASmallDisk, WaitsUntilThereIsRoom) {
  const fs::path log = scratch() / "app.log";
  admin().create_topic("t");
  fill_disk();
  append_to(log, as_lines(numbered(0, 50'000)));
  const Process shipper{command({"produce", "t", "--follow", log})};
  ASSERT_TRUE(eventually([&] { return shipper.err().find("keeps trying") != std::string::npos; }))
      << shipper.err();
  free_disk();
  ASSERT_TRUE(eventually([&] { return admin().describe_topic("t").records() >= 50'000; }))
      << shipper.err();
  EXPECT_EQ(stored(), numbered(0, 50'000));
}

}  // namespace
}  // namespace runnel::test
