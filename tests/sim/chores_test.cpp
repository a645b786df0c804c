// The broker's scheduler, on the simulated clock.
#include <gmock/gmock.h>

#include "broker/common/scheduler.h"
#include "tests/sim/machine.h"

namespace runnel::sim {
namespace {

using broker::Chore;
using testing::ElementsAre;
using testing::Pair;

class Chores : public testing::Test {
 protected:
  Chores() { tick(); }

  void tick() {
    scheduler.tick();
    round();
    process.after(1s, [this] { tick(); });
  }
  void round() {
    ++rounds;
    if (scheduler.run()) process.post([this] { round(); });
  }
  void run_for(Duration time) {
    round();
    machine.run_for(time);
  }
  /// Work that notes its key and its time.
  std::function<void(int)> noted() {
    return [this](int key) {
      runs.emplace_back(key, process.now() - start);
      if (failing.contains(key)) throw Error{ErrorCode::io_error, "it fails"};
    };
  }

  Machine machine{1};
  Process process{machine};
  Instant start = process.now();
  broker::Scheduler scheduler{process, 1s,
                              [this](Duration wait) { process.after(wait, [this] { round(); }); }};
  std::vector<std::pair<int, Duration>> runs;
  std::set<int> failing;
  int rounds = 0;
};

TEST_F(Chores, KeyRunsOnceAtTheTickAfterItsEarliestTime) {
  Chore<int> chore{scheduler, noted()};
  chore.in(5s, 1);
  chore.in(2500ms, 1);
  chore.in(7s, 1);
  chore.soon(2);
  chore.at_once(3);
  chore.soon(4);
  chore.cancel(4);
  run_for(10s);
  EXPECT_THAT(runs, ElementsAre(Pair(3, 0s), Pair(2, 1s), Pair(1, 3s)));
}

TEST_F(Chores, PunctualOneRunsAtItsTimeAndWakesNobodyBefore) {
  Chore<int> chore{scheduler, noted(), {.is_punctual = true}};
  chore.in(4321ms, 1);
  chore.in(700ms, 2);
  round();
  chore.in(3ms, 3);
  run_for(5s);
  EXPECT_THAT(runs, ElementsAre(Pair(3, 3ms), Pair(2, 700ms), Pair(1, 4321ms)));
  EXPECT_LT(rounds, 20);
}

TEST_F(Chores, PauseDoublesUpToItsLimitAndOnlyHurryCutsItShort) {
  Chore<int> chore{scheduler, noted(), {.longest_pause = 4s}};
  failing = {1};
  chore.at_once(1);
  run_for(7500ms);
  chore.at_once(1);
  chore.at_once(2);
  run_for(4s);
  EXPECT_THAT(runs, ElementsAre(Pair(1, 0s), Pair(1, 1s), Pair(1, 3s), Pair(1, 7s), Pair(2, 7500ms),
                                Pair(1, 11s)));
  EXPECT_EQ(chore.failures(1), 5);
  failing.clear();
  chore.hurry(1);
  run_for(0s);
  EXPECT_FALSE(chore.trouble());
}

TEST_F(Chores, WorkThatEndsLaterKeepsItsFailuresUntilItSucceeds) {
  Chore<int> chore{scheduler, noted(), {.ends_later = true}};
  chore.fail(Error{ErrorCode::io_error, "it has failed"}, 1);
  run_for(5s);
  EXPECT_THAT(runs, ElementsAre(Pair(1, 1s)));
  EXPECT_TRUE(chore.trouble());
  chore.succeed(1);
  EXPECT_FALSE(chore.trouble());
}

TEST_F(Chores, RoundTakesItsShareAndABusyKeyGoesBehindTheOthers) {
  bool is_open = false;
  std::vector<int> keys;
  Chore<int> chore{scheduler,
                   [&](int key) {
                     keys.push_back(key);
                     if (key == 1) chore.at_once(1);
                   },
                   {.per_round = 2, .may_run = [&] { return is_open; }}};
  for (const int key : {1, 2, 3, 4}) chore.at_once(key);
  EXPECT_FALSE(scheduler.run());
  is_open = true;
  EXPECT_TRUE(scheduler.run());
  EXPECT_THAT(keys, ElementsAre(1));
  EXPECT_TRUE(scheduler.run());
  EXPECT_THAT(keys, ElementsAre(1, 2, 3));
}

TEST_F(Chores, TaskAfterTheSyncWaitsForTheNextRound) {
  bool has_run = false;
  Chore<int> chore{scheduler, [&](int) { scheduler.after_sync([&] { has_run = true; }); }};
  chore.at_once(1);
  EXPECT_TRUE(scheduler.run());
  EXPECT_FALSE(has_run);
  EXPECT_TRUE(scheduler.run());
  EXPECT_TRUE(has_run);
}

}  // namespace
}  // namespace runnel::sim
