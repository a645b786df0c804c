// A wall clock that is wrong, and retention by age.
#include "tests/sim/scripted_fixture.h"

namespace runnel::sim {
namespace {

constexpr Duration year = std::chrono::years{1};

class Clock : public Scripted {
 protected:
  void SetUp() override {
    machine.thresholds.clock_probation = 2min;
    machine.thresholds.flushes_per_chore = machine.thresholds.flushes_per_checkpoint = 4;
    start({.retain_age = 5min});
  }
  Offset offset_at(Duration from_now) {
    const From time = From::time(Process{machine}.wall_time() + from_now);
    return machine.request<wire::LocatedT>(locate_request(history->topic.key, {}, time))
        .value()
        .offsets.at(0);
  }
  Duration& error = machine.scheduler.clock_error;
};

TEST_F(Clock, Fault18_JumpsHarmNeitherTimersNorFreshRecordsAndOldOnesExpire) {
  for (const Duration wrong_by : {24h, -24h, 0h}) {
    error = wrong_by;
    write(2);
    machine.run_for(1min);
  }
  EXPECT_EQ(audit(), 6);
  EXPECT_THAT(writer->errors, testing::IsEmpty());
  machine.run_for(3min + 30s);
  EXPECT_EQ(audit(), 2);
  machine.run_for(1min);
  EXPECT_EQ(audit(), 0);
}

TEST_F(Clock, AbsentWriterOutlivesAWrongStartOfAStoreWithNoCommit) {
  machine.run_for(1s);
  writer->life->paused_until = machine.scheduler.now() + 5 * Machine::session_timeout;
  machine.run_for(3 * Machine::session_timeout);
  ASSERT_EQ(state().open_writers, 0);
  error = year;
  restart();
  write(1);
  EXPECT_THAT(writer->errors, testing::IsEmpty());
}

TEST_F(Clock, SeekingAndRetentionRecoverFromCommitsInTheFuture) {
  write(1);
  machine.run_for(1min);
  error = year;
  write(30);
  error = {};
  machine.run_for(1min);
  write(1);
  EXPECT_EQ(offset_at(-90s), 1);
  EXPECT_EQ(offset_at(-30s), 31);
  EXPECT_EQ(offset_at(1h), 32);
  restart();
  machine.run_for(4min + 30s);
  EXPECT_EQ(audit(), 1);
}

TEST_F(Clock, RecoversWhenItIsSetRightWhileTheBrokerIsDown) {
  write(1);
  error = year;
  write(1);
  ASSERT_TRUE(machine.stop_broker());
  error = {};
  ASSERT_TRUE(machine.start_broker());
  machine.run_for(1s);
  EXPECT_EQ(offset_at(1s), 2);
}

TEST_F(Clock, RestartDoesNotMakeALeapCredible) {
  write(1);
  error = year;
  write(1);
  restart();
  machine.run_for(1min);
  EXPECT_EQ(audit(), 2);
}

TEST_F(Clock, StartLongAfterTheLastCommitHoldsDeletionUntilItCanHaveBeenSet) {
  write(3);
  ASSERT_TRUE(machine.stop_broker());
  error = year;
  ASSERT_TRUE(machine.start_broker());
  machine.run_for(1min + 50s);
  EXPECT_EQ(audit(), 3);
  machine.run_for(20s);
  EXPECT_EQ(state().records(), 0);
}

TEST_F(Clock, OneThatIsResetTo1970NeverAgesStoredRecords) {
  alter({.retain_age = 1h});
  write(3);
  error = -60 * year;
  restart();
  machine.run_for(5min);
  error = {};
  restart();
  machine.run_for(5min);
  EXPECT_EQ(audit(), 3);
}

}  // namespace
}  // namespace runnel::sim
