// The figures of topics and groups, where some offsets have no record.
#include "stream/protocol/admin_messages.h"
#include "tests/sim/scripted_fixture.h"

namespace runnel::sim {
namespace {

class Counting : public Scripted {
 protected:
  Counting() { machine.thresholds.flushes_per_checkpoint = 4; }

  void write_and_lose_power(std::uint64_t synced, std::uint64_t lost) {
    write(synced);
    machine.run_for(1s);
    world.put_unsynced_at_risk();
    machine.storage.fails_sync = is_segment;
    write(lost);
    machine.run_for(1s);
    machine.storage.fails_sync = nullptr;
    power_cycle();
    new_writer();
  }
  void compact() {
    machine.run_for(35s);
    ASSERT_LT(state().records(), state().partitions[0].end_offset);
  }

  std::vector<Offset> stored_offsets() {
    std::vector<Offset> offsets;
    for (const auto all = read_to_the_end(world, *history);
         const auto& [place, value] : all->values)
      offsets.push_back(place.second);
    return offsets;
  }
  GroupInfo group() {
    return from_wire(std::move(machine.request<wire::GroupT>(describe_group_request("g")).value()));
  }
  void place_group(Offset offset) {
    machine.request(reset_request("g", {history->topic.key}, 0, From::offset(offset))).value();
  }
  void delete_before(Offset offset) {
    history->has_starts = true;
    history->allow_cleaning();
    machine.request(wire::CleanTopicT{.topic = history->topic.key, .starts = {offset}}).value();
  }

  void expect_exact_lag_everywhere() {
    const std::vector<Offset> offsets = stored_offsets();
    ASSERT_GT(offsets.size(), 5);
    for (std::size_t index = 0; index < offsets.size(); ++index) {
      place_group(offsets[index]);
      EXPECT_EQ(group().lag(), offsets.size() - index) << "at offset " << offsets[index];
      place_group(offsets[index] + 1);
      EXPECT_EQ(group().lag(), offsets.size() - index - 1) << "after offset " << offsets[index];
    }
  }
};

TEST_F(Counting, LagAndMissedLeaveOutWhatABufferedTopicSkipped) {
  start({.durability = Durability::buffered});
  write_and_lose_power(30, 3);
  write_and_lose_power(1, 1);
  write_and_lose_power(30, 6);
  expect_exact_lag_everywhere();
  machine.run_for(35s);
  expect_exact_lag_everywhere();

  const std::size_t stored = stored_offsets().size();
  place_group(10);
  history->allow_cleaning();
  machine.request(wire::CleanTopicT{.topic = history->topic.key}).value();
  EXPECT_EQ(group().missed(), stored - 10);
}

TEST_F(Counting, GroupBeforeAJumpIsBehindOnlySinceTheNextRecord) {
  start({.durability = Durability::buffered});
  write_and_lose_power(10, 1);
  place_group(stored_offsets().back() + 1);
  machine.run_for(20s);
  EXPECT_EQ(group().lag(), 0);
  EXPECT_EQ(group().lag_time(), 0s);
  write(1);
  machine.run_for(2s);
  EXPECT_EQ(group().lag(), 1);
  EXPECT_THAT(group().lag_time(), testing::AllOf(testing::Ge(2s), testing::Lt(3s)));
}

TEST_F(Counting, LagIsExactInsideAndAfterWhatIsCompacted) {
  start({.compact = true, .compact_after = 0s});
  history->is_keyed = true;
  write(100);
  compact();
  write(10);
  expect_exact_lag_everywhere();
}

TEST_F(Counting, RecordsAndMissedAreExactWhenTheFirstOffsetLiesInsideACompactedBatch) {
  start({.compact = true, .compact_after = 0s});
  history->is_keyed = true;
  place_group(0);
  write(200);
  compact();
  const std::vector<Offset> offsets = stored_offsets();
  for (const std::size_t deleted : {2, 5}) {
    delete_before(offsets.at(deleted));
    machine.run_for(5s);
    EXPECT_EQ(state().records(), offsets.size() - deleted);
    EXPECT_EQ(group().lag(), offsets.size() - deleted);
    EXPECT_EQ(group().missed(), deleted);
  }
  machine.request(wire::CleanTopicT{.topic = history->topic.key}).value();
  EXPECT_EQ(group().missed(), offsets.size());
}

}  // namespace
}  // namespace runnel::sim
