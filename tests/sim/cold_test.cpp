// When objects are deleted, and when they stay for a copy of the store.
#include "broker/common/claims.h"
#include "tests/sim/scripted_fixture.h"
#include "tests/sim/twin.h"

namespace runnel::sim {
namespace {

class ColdTopic : public Scripted {
 protected:
  ColdTopic() { machine.cold_cache_bytes = 16_MiB; }

  bool goes_cold() {
    return machine.run_until([&] { return state().cold_bytes == state().bytes; }, 20s);
  }
  void fill() {
    start({.cold_after = 1s});
    write(20);
    ASSERT_TRUE(goes_cold());
    machine.run_for(5s);
    ASSERT_EQ(objects(), 1);
  }
  [[nodiscard]] std::ptrdiff_t objects() const {
    return std::ranges::count_if(machine.s3.objects,
                                 [](const auto& entry) { return entry.first.ends_with(".seg"); });
  }
  [[nodiscard]] std::uint64_t key() const { return history->topic.key; }
  void delete_topic() {
    history->doomed = true;
    machine.request(wire::DeleteTopicT{.topic = key()}).value();
  }
  bool bucket_empties() {
    return machine.run_until([&] { return machine.s3.objects.empty(); }, 60s);
  }
  bool object_stays() {
    return !machine.run_until([&] { return objects() == 0; }, 60s);
  }
};

TEST_F(ColdTopic, SnapshotDeletesNothingOfAnOriginalThatRuns) {
  fill();
  Twin twin{machine};
  twin.start();
  twin.delete_topic(key());
  EXPECT_TRUE(object_stays());
  restart();
  EXPECT_EQ(audit(), 20);
  delete_topic();
  EXPECT_TRUE(bucket_empties());
}

TEST_F(ColdTopic, SnapshotDeletesNothingOfAnOriginalThatHasStoppedSince) {
  fill();
  Twin twin{machine};
  ASSERT_TRUE(machine.stop_broker());
  twin.start();
  twin.delete_topic(key());
  EXPECT_TRUE(object_stays());
}

TEST_F(ColdTopic, SnapshotDeletesNothingOfAnOriginalThatWasKilledLater) {
  fill();
  Twin twin{machine};
  machine.run_for(20s);
  machine.kill_brokers();
  twin.start();
  twin.delete_topic(key());
  EXPECT_TRUE(object_stays());
}

TEST_F(ColdTopic, SnapshotWaitsAnewForItsOriginalAfterAnOutage) {
  fill();
  Twin twin{machine};
  twin.start();
  twin.delete_topic(key());
  machine.run_for(20ms);
  machine.s3.fails = [] { return true; };
  machine.run_for(30s);
  machine.broker_life().paused_until = machine.scheduler.now() + 1500ms;
  machine.s3.fails = nullptr;
  EXPECT_TRUE(object_stays());
}

TEST_F(ColdTopic, OriginalDeletesNothingOfASnapshotThatHasRunButAllOfItsOwn) {
  fill();
  Twin twin{machine};
  twin.start();
  machine.run_for(100ms);
  twin.kill();
  write(20);
  ASSERT_TRUE(goes_cold());
  ASSERT_GT(objects(), 1);
  delete_topic();
  EXPECT_TRUE(object_stays());
  EXPECT_EQ(objects(), 1);
  twin.start();
  twin.delete_topic(key());
  EXPECT_TRUE(bucket_empties());
}

TEST_F(ColdTopic, SnapshotDeletesNoUploadThatItsOriginalHasFinishedSince) {
  start({.cold_after = 1s});
  write(20);
  ASSERT_TRUE(machine.run_until([&] { return objects() > 0; }));
  Twin twin{machine};
  ASSERT_TRUE(goes_cold());
  twin.start();
  machine.run_for(60s);
  restart();
  EXPECT_EQ(audit(), 20);
}

TEST_F(ColdTopic, RestartsAndCrashesLeaveNothingBehind) {
  fill();
  for (int round = 0; round < 30; ++round) {
    machine.s3.fails = [] { return one_in(3); };
    machine.run_for(up_to(one_in(2) ? 5ms : 2s));
    one_in(3) ? restart() : power_cycle();
  }
  machine.s3.fails = nullptr;
  delete_topic();
  EXPECT_TRUE(bucket_empties());
}

TEST_F(ColdTopic, DamagedClaimOfAnotherStoreStopsDeletionsAndIsNamed) {
  fill();
  const std::string claim = broker::StoredClaim{1, 1}.key();
  machine.s3.objects[claim] = "twelve bytes";
  delete_topic();
  EXPECT_TRUE(object_stays());
  for (int look = 0; look < 40; ++look) {
    machine.run_for(250ms);
    ASSERT_THAT(machine.request<wire::StatsT>(wire::GetStatsT{}).value().cold->trouble,
                testing::HasSubstr(claim + " is damaged"));
  }
  machine.s3.objects.erase(claim);
  EXPECT_TRUE(bucket_empties());
}

}  // namespace
}  // namespace runnel::sim
