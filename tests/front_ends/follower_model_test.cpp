#include <fstream>

#include "stream/base/environment.h"
#include "tests/support/log_model.h"
#include "tools/follow/follower.h"

namespace runnel::test {
namespace {

namespace follow = tools::follow;

/// Runs the real follower on real files. Only the topic, the times and the inodes are its own, so
/// that a seed decides where the follower looks, and where it is killed.
class FollowerRun final : follow::Bookmarks {
 public:
  FollowerRun(std::uint64_t seed, bool has_lookout)
      : model_{seed, root_.path(), [this](bool is_brief) { pause(is_brief); }},
        has_lookout_{has_lookout} {
    if (environment("RUNNEL_FOLLOW_REAL_TIMES", "").empty()) follow::use_stamps(&model_.disk());
  }
  ~FollowerRun() override { follow::use_stamps(nullptr); }

  std::string fault() {
    start();
    settle();
    for (std::size_t steps = 20 + model_.below(60); steps > 0; --steps) model_.step();
    model_.finish();
    if (!follower_) start();
    settle();
    const std::string fault = model_.fault_of(shipped_);
    return fault.empty() ? "" : model_.story() + fault;
  }

 private:
  std::string get(const std::string& name) override { return stored_[name]; }
  void set(const std::string& name, const std::string& value) override {
    EXPECT_LE(name.size() + value.size(), 4_KiB);
    unsaved_[name] = value;
  }

  void start() {
    model_.note("START");
    follower_.emplace(follow::Follower::Options{model_.operands(), "host"},
                      static_cast<follow::Bookmarks&>(*this), [this](std::string_view notice) {
                        model_.note(fmt::format("SAID {}", notice));
                        model_.hear(notice);
                      });
    follower_->resume();
  }

  void look(std::chrono::milliseconds later, bool is_committed) {
    Strings lines;
    model_.disk().pass(later);
    follower_->look(now_ += later,
                    [&](const follow::Line& line) { lines.emplace_back(line.text); });
    model_.note(fmt::format("LOOK {} ms later: {} lines{}", later.count(), lines.size(),
                            is_committed ? "" : ", not committed"));
    for (auto& [name, value] : std::exchange(unsaved_, {})) {
      if (is_committed) stored_[name] = value;
    }
    if (!is_committed) return;
    model_.see_stored(stored_);
    for (const std::string& line : lines) model_.see_shipped(line);
    shipped_.insert(shipped_.end(), lines.begin(), lines.end());
  }

  void glimpse() {
    if (!has_lookout_) return;
    model_.note("GLIMPSE");
    const Strings operands = model_.operands();
    follow::KeptFiles kept;
    follow::keep_files_of({operands.begin(), operands.end()}, kept);
    follower_->keep(std::move(kept));
  }

  void settle() {
    for (int looks = 0; looks < 8; ++looks) look(3s, true);
  }

  void pause(bool is_brief) {
    if (!follower_ && model_.one_in(6)) start();
    if (!follower_) return;
    if (model_.one_in(3)) return glimpse();
    const std::size_t choice = model_.below(16);
    look(model_.one_in(8) && !is_brief ? 6000ms : 300ms, choice > 1);
    if (choice == 0) follower_->resume();
    if (choice != 1 && choice != 2) return;
    model_.note("KILL");
    follower_.reset();
  }

  TemporaryDirectory root_{temporary_files(), "runnel-test"};
  LogModel model_;
  bool has_lookout_;
  std::optional<follow::Follower> follower_;
  follow::Moment now_ = std::chrono::steady_clock::now();
  std::map<std::string, std::string> stored_;
  std::map<std::string, std::string> unsaved_;
  Strings shipped_;
};

void run_seed(std::uint64_t seed, bool has_lookout = false) {
  SCOPED_TRACE(fmt::format("RUNNEL_FOLLOW_SEED={}", seed));
  const std::string fault = FollowerRun{seed, has_lookout}.fault();
  EXPECT_TRUE(fault.empty()) << fault;
}

// RUNNEL_FOLLOW_SEED and RUNNEL_FOLLOW_SEEDS choose the first seed and how many there are. With
// RUNNEL_FOLLOW_REAL_TIMES the follower sees the kernel's inodes and times, so runs can differ.
TEST(FollowerModel, EachLineComesOnceOrItsLossIsNamed) {
  const std::uint64_t first = std::stoull(environment("RUNNEL_FOLLOW_SEED", "1"));
  const std::uint64_t count = std::stoull(environment("RUNNEL_FOLLOW_SEEDS", "60"));
  for (std::uint64_t seed = first; seed < first + count; ++seed) run_seed(seed, seed % 2 == 0);
}

TEST(FollowerModel, FilesThatShareAHeadingAreToldApart) {
  for (const std::uint64_t seed : {1551, 2024, 2120, 2287, 3282, 5151, 5792, 6212}) run_seed(seed);
}

TEST(FollowerModel, FileThatIsRotatedBeforeItHasAMarkIsShipped) {
  for (const std::uint64_t seed : {1110, 1140, 1310, 2030}) run_seed(seed);
}

TEST(FollowerModel, RotatedFileThatShowsNoRenamingIsNamed) {
  for (const std::uint64_t seed : {4997, 11445}) run_seed(seed);
}

TEST(FollowerModel, CopyThatIsMadeInItsOriginalsTickComesOnce) {
  for (const std::uint64_t seed : {670, 1928, 3257}) run_seed(seed);
}

TEST(FollowerModel, FileThatIsBeingCompressedComesOnce) { run_seed(20116); }

TEST(FollowerModel, RemovalIsNamedWhereNoOlderFileRulesItOut) {
  for (const std::uint64_t seed : {2680, 3413, 3800, 3848, 4445}) run_seed(seed);
}

TEST(FollowerModel, RemovalUnderANameWithNoPlaceIsNamedIfItLeavesATrace) {
  for (const std::uint64_t seed : {11153, 20054, 30372}) run_seed(seed);
}

TEST(FollowerModel, RemovalIsNamedThoughTheFileWasLeftEmptyOrWithAHeading) {
  for (const std::uint64_t seed : {7353, 8206, 14116, 16600}) run_seed(seed, seed % 2 == 0);
}

TEST(FollowerModel, NeighbourWithTheSameHeadingIsNotTakenForTheCopy) {
  for (const std::uint64_t seed : {5642, 17723, 27285, 34222}) run_seed(seed, seed % 2 == 0);
}

TEST(FollowerModel, CopyThatIsSeenBeforeItsFirstLineEndsComesOnce) {
  for (const std::uint64_t seed : {18015, 24121}) run_seed(seed, seed % 2 == 0);
}

TEST(FollowerModel, LaterFileIsNotTakenForACutCopyAfterALinkWasTurned) {
  for (const std::uint64_t seed : {22089, 27736, 49821, 55143}) run_seed(seed, seed % 2 == 0);
}

TEST(FollowerModel, LiveFileThatIsNumberedZeroIsNoCopyOfARotatedOne) {
  for (const std::uint64_t seed : {49133, 54615}) run_seed(seed, seed % 2 == 0);
}

/// Runs the real follower on real files, and lets the test say when it looks and is started anew.
class FollowerSteps : public testing::Test, follow::Bookmarks {
 protected:
  [[nodiscard]] std::filesystem::path at(const std::string& name) const {
    return root_.path() / "logs" / name;
  }
  void add(const std::string& name, std::string_view text) const {
    create_directories(at(name).parent_path());
    append_to(at(name), text);
  }

  void start(const std::string& operand) {
    follower_.emplace(follow::Follower::Options{{at(operand)}, "host"},
                      static_cast<follow::Bookmarks&>(*this),
                      [this](std::string_view notice) { said += fmt::format("{}\n", notice); });
    follower_->resume();
  }
  /// The lines that come in so many looks, which are 2 s apart.
  Strings look(int times = 2) {
    Strings lines;
    for (; times > 0; --times)
      follower_->look(now_ += 2s, [&](const follow::Line& line) { lines.emplace_back(line.text); });
    return lines;
  }
  /// Has `end` do away with job.log's lines, again and again, and expects the same ones each time.
  void expect_each_run(const std::function<void()>& end) {
    for (const std::string operand : {"job.log", ""}) {
      stored_.clear();
      start(operand);
      // The follower closes a removed file after a few looks, and may be killed before or after.
      for (const int looks : {2, 6, 2, 6}) {
        for (const bool restarts : {false, true}) {
          SCOPED_TRACE(fmt::format("'{}', {} looks, restarts {}", operand, looks, restarts));
          add("job.log", "started\nok\n");
          EXPECT_THAT(look(), ElementsAre("started", "ok"));
          end();
          EXPECT_THAT(look(looks), testing::IsEmpty());
          if (restarts) start(operand);
        }
      }
    }
  }
  /// Does what the lookout does while the broker is away.
  void glimpse(const std::string& operand) {
    follow::KeptFiles kept;
    follow::keep_files_of({follow::Operand{at(operand)}}, kept);
    follower_->keep(std::move(kept));
  }
  /// Sets the time itself, since a file's own is too coarse to show each change.
  void overwrite(const std::string& name, std::string_view text) {
    create_directories(at(name).parent_path());
    write_file(at(name), text);
    last_write_time(at(name), std::filesystem::file_time_type::clock::now() + ++overwrites_ * 1s);
  }
  void forget_places() { stored_.clear(); }

  std::string said;

 private:
  std::string get(const std::string& name) override { return stored_[name]; }
  void set(const std::string& name, const std::string& value) override { stored_[name] = value; }

  TemporaryDirectory root_{temporary_files(), "runnel-test"};
  std::optional<follow::Follower> follower_;
  follow::Moment now_ = std::chrono::steady_clock::now();
  std::map<std::string, std::string> stored_;
  int overwrites_ = 0;
};

TEST_F(FollowerSteps, SameLinesComeAgainAfterTheFileWasSeenRemoved) {
  expect_each_run([&] { remove(at("job.log")); });
}

TEST_F(FollowerSteps, SameLinesComeAgainAfterTheFileWasSeenEmptied) {
  expect_each_run([&] { resize_file(at("job.log"), 0); });
}

TEST_F(FollowerSteps, SameLinesComeAgainIfTheirFileIsRotatedBeforeTheNextRun) {
  add("job.log", "ok\n");
  start("job.log");
  look();
  remove(at("job.log"));
  look();
  add("job.log", "ok\n");
  rename(at("job.log"), at("job.log.1"));
  start("job.log");
  EXPECT_THAT(look(), ElementsAre("ok"));
}

TEST_F(FollowerSteps, LongerFormIsTheSameFileOnlyIfTheNameWasNeverSeenGone) {
  add("job.log", "one\n");
  start("job.log");
  look();
  add("next", "one\ntwo\n");
  rename(at("next"), at("job.log"));
  EXPECT_THAT(look(), ElementsAre("two"));
  remove(at("job.log"));
  look();
  add("next", "one\ntwo\nthree\n");
  rename(at("next"), at("job.log"));
  EXPECT_THAT(look(), ElementsAre("one", "two", "three"));
}

TEST_F(FollowerSteps, FileThatDiffersOnlyInItsMiddleIsANewOne) {
  constexpr int rows = 20'000;
  int price = 100;
  const auto prices = [&](int more_rows = 0) {
    std::string text;
    ++price;
    for (int row = 0; row < rows + more_rows; ++row)
      text += fmt::format("item{:05},{}\n", row, row == rows / 2 ? price : 100);
    return text;
  };
  overwrite("prices", prices());
  start("prices");
  EXPECT_EQ(look(4).size(), rows);
  for (const bool restarts : {false, true}) {
    for (const bool is_replaced : {false, true}) {
      SCOPED_TRACE(fmt::format("restarts {}, replaced {}", restarts, is_replaced));
      const int more_rows = (restarts ? 2 : 0) + (is_replaced ? 1 : 0);
      overwrite(is_replaced ? "next" : "prices", prices(more_rows));
      if (is_replaced) rename(at("next"), at("prices"));
      if (restarts) start("prices");
      EXPECT_EQ(look(4).size(), rows + more_rows);
    }
  }
}

TEST_F(FollowerSteps, RewritingWithTheSameLinesIsNamed) {
  overwrite("job.log", "ok\n");
  start("job.log");
  look();
  for (const std::string name : {"job.log", "next"}) {
    overwrite(name, "ok\n");
    rename(at(name), at("job.log"));
    EXPECT_THAT(look(), testing::IsEmpty());
    EXPECT_THAT(split_lines(std::exchange(said, {})),
                ElementsAre(HasSubstr("the same lines, which are not shipped again")));
  }
}

TEST_F(FollowerSteps, RemovedFileIsReadForAsLongAsAProgramWritesToIt) {
  add("job.log", "one\n");
  std::ofstream program{at("job.log"), std::ios::app};
  start("job.log");
  look();
  remove(at("job.log"));
  look(10);
  add("job.log", "new\n");
  EXPECT_THAT(look(10), ElementsAre("new"));
  program << "late\n" << std::flush;
  EXPECT_THAT(look(), ElementsAre("late"));
  program.close();
  look(6);
  for (const auto& open : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    std::error_code is_closed;
    EXPECT_NE(read_symlink(open, is_closed), at("job.log (deleted)"));
  }
}

TEST_F(FollowerSteps, ProgramThatWritesOnAfterItsFileWasCompressedIsNamed) {
  add("job.log", "one\n");
  const std::ofstream program{at("job.log"), std::ios::app};
  start("job.log");
  look();
  add("job.log.1.gz", gzipped("one\n"));
  remove(at("job.log"));
  EXPECT_THAT(look(), testing::IsEmpty());
  EXPECT_THAT(said, HasSubstr("still writes to the removed file"));
}

TEST_F(FollowerSteps, FilesThatComeAndGoWhileTheBrokerIsAwayComeOnce) {
  for (const std::string operand : {"job.log", ""}) {
    for (const bool resumes : {false, true}) {
      SCOPED_TRACE(fmt::format("'{}', resumes {}", operand, resumes));
      remove_all(at(""));
      forget_places();
      add("job.log", "heading\none\n");
      start(operand);
      look();
      if (resumes) start(operand);
      remove(at("job.log"));
      for (const char* const row : {"two", "three"}) {
        const std::string name = operand.empty() ? row : operand;
        add(name, fmt::format("heading\n{}\n", row));
        glimpse(operand);
        remove(at(name));
      }
      add("job.log", "packed\n");
      glimpse(operand);
      add("job.log.1.gz", gzipped("packed\n"));
      remove(at("job.log"));
      add("job.log", "last\n");
      EXPECT_THAT(look(8), testing::UnorderedElementsAre("heading", "two", "heading", "three",
                                                         "packed", "last"));
    }
  }
}

TEST_F(FollowerSteps, FileThatComesBackWithItsDirectoryIsReadOn) {
  add("here/job.log", "one\n");
  start("here/job.log");
  look();
  for (const bool restarts : {false, true}) {
    rename(at("here"), at("away"));
    if (restarts) start("here/job.log");
    look(6);
    rename(at("away"), at("here"));
    add("here/job.log", "more\n");
    EXPECT_THAT(look(), ElementsAre("more"));
  }
}

TEST_F(FollowerSteps, RotationOfANameThatADirectoryNeverShowedIsNamed) {
  add("old.log", "one\n");
  start("");
  look();
  // A file's time is coarse, and these must be no older than the first run.
  const follow::FileTime started = follow::wall_time();
  ASSERT_TRUE(eventually([&] {
    add("old.log", "\n");
    return follow::FileStatus::of(at("old.log")).modified > started;
  }));
  add("app.log.1", "two\n");
  add("app.log", "three\n");
  add("gone.log.2.gz", gzipped("four\n"));
  for (const char* name : {"web.log", "web-errors.log", "web.json", "part.1", "part.2"})
    add(name, fmt::format("{}\n", name));
  start("");
  EXPECT_THAT(look(), testing::IsSupersetOf({"two", "three", "four"}));
  EXPECT_THAT(split_lines(said),
              testing::UnorderedElementsAre(HasSubstr("/app.log' may have been rotated unseen"),
                                            HasSubstr("/gone.log' may have been rotated unseen")));
}

TEST_F(FollowerSteps, NumberedFileThatRepeatsAnothersStartIsShippedIfNoCutFollows) {
  add("orders.csv", "sku\nA\nB\n");
  start("");
  look();
  add("orders-2.csv", "sku\nA\n");
  EXPECT_THAT(look(6), ElementsAre("sku", "A"));
  EXPECT_EQ(said, "");
}

TEST_F(FollowerSteps, DatedFileThatRepeatsAnothersStartIsNamedIfNoCutFollows) {
  add("orders.csv", "sku\nA\nB\n");
  start("");
  look();
  add("orders_20260301.csv", "sku\nA\n");
  EXPECT_THAT(look(8), testing::IsEmpty());
  EXPECT_THAT(split_lines(said), ElementsAre(HasSubstr("orders_20260301.csv' is not shipped")));
}

TEST_F(FollowerSteps, CopyIsPreferredToANumberedNeighbourWithTheSameLines) {
  add("worker.log", "start\nready\n");
  start("worker.log");
  look();
  add("worker-2.log", "start\nready\n");
  add("worker.log.1", "start\nready\n");
  overwrite("worker.log", "new\n");
  EXPECT_THAT(look(), ElementsAre("new"));
  add("worker-2.log", "another program's\n");
  EXPECT_THAT(look(), testing::IsEmpty());
}

using FollowerProcess = StreamTest;

// Here the follower is the real program, which looks and is killed whenever it happens to.
TEST_F(FollowerProcess, EachLineComesOnceOrItsLossIsNamedThroughKills) {
  const std::uint64_t first = std::stoull(environment("RUNNEL_FOLLOW_SEED", "1"));
  const std::uint64_t count = std::stoull(environment("RUNNEL_FOLLOW_SEEDS", "2"));
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE(fmt::format("RUNNEL_FOLLOW_SEED={}", seed));
    const std::string topic = fmt::format("t{}", seed);
    admin().create_topic(topic);
    LogModel model{seed, scratch() / topic, [](bool) {}};
    Strings words = model.operands();
    words.insert(words.begin(), {"produce", topic, "--follow"});
    std::unique_ptr<Process> follower;
    const auto catch_up = [&] {
      model.finish();
      ASSERT_TRUE(eventually([&] {
        return std::ranges::count(stored(topic), model.last_line()) > 0;
      })) << model.story()
          << follower->err();
    };
    for (int runs = 0; runs < 4; ++runs) {
      model.note("START");
      follower = std::make_unique<Process>(command(words));
      for (int rounds = 0; rounds < 3; ++rounds) {
        catch_up();
        for (std::size_t steps = model.below(6); steps > 0; --steps) model.step();
      }
      for (const std::string& notice : split_lines(follower->kill().err)) {
        model.note(notice);
        model.hear(notice);
      }
      model.note("KILL");
      for (std::size_t steps = model.below(10); steps > 0; --steps) model.step();
    }
    follower = std::make_unique<Process>(command(words));
    catch_up();
    std::string fault;
    EXPECT_TRUE(eventually([&] {
      for (const std::string& notice : split_lines(follower->err())) model.hear(notice);
      fault = model.fault_of(stored(topic));
      return !fault.starts_with("it lost");
    }));
    EXPECT_TRUE(fault.empty()) << model.story() << follower->err() << fault;
  }
}

}  // namespace
}  // namespace runnel::test
