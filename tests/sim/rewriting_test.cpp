// What the broker rewrites by itself, and when it must wait.
#include "tests/sim/scripted_fixture.h"

namespace runnel::sim {
namespace {

class Background : public Scripted {
 protected:
  void fill(const TopicSettings& settings = {}) {
    start(settings);
    history->is_keyed = settings.compact.has_value();
    write(200);
  }
};

TEST_F(Background, SmallFlushesAreMergedWithNoSetting) {
  fill();
  const std::uint64_t before = state().bytes;
  machine.run_for(35s);
  EXPECT_LT(state().bytes, before - 8000);
  EXPECT_EQ(audit(), 200);
}

TEST_F(Background, TopicIsCompactedWithNoRequest) {
  fill({.compact = true});
  machine.run_for(59min);
  EXPECT_EQ(audit(), 200) << "a reader that is less than an hour behind gets every update";
  write(100);
  machine.run_for(65min);
  EXPECT_LT(audit(), 50);
}

TEST_F(Background, CompactionLeavesFreshRecordsAloneAndTakesOldOnes) {
  fill({.compact = true, .compact_after = 100s});
  machine.run_for(120s);
  write(200);
  machine.run_for(60s);
  EXPECT_THAT(audit(), testing::AllOf(testing::Gt(200), testing::Lt(250)));
}

TEST_F(Background, NewReaderGetsNoRemovedRecordFromTheTailOfAnIdleWriter) {
  ASSERT_TRUE(machine.start_broker());
  history = &add_topic("t", {.compact = true, .compact_after = 0s});
  history->is_keyed = true;
  writer.emplace(world, *history, WriterOptions{.flush_bytes = 1, .exclusive = true});
  write(1);
  ASSERT_TRUE(machine.run_until([&] { return has_mandate(); }));
  write(60);
  machine.run_for(35s);
  ASSERT_TRUE(has_mandate());
  ReaderActor reader{world, *history, {.from = From::offset(2), .until = Until::current_end}};
  // So the tail comes sooner than the first notification.
  ASSERT_TRUE(machine.run_until([&] { return !reader.states().empty(); }));
  machine.broker_life().paused_until = machine.scheduler.now() + 500ms;
  ASSERT_TRUE(machine.run_until([&] { return reader.ended(); }));
  EXPECT_FALSE(history->repeats_a_key(reader.values));
}

class FileOpener : public Background {
 protected:
  /// It is told of the topic's first flushes, and then does nothing.
  void subscribe() {
    wire::RegisterConsumerT request;
    request.opens_files = true;
    request.start =
        std::make_unique<wire::LocateT>(locate_request(history->topic.key, {}, From::start()));
    machine.request<wire::LocatedT>(program.emplace(machine), std::move(request)).value();
    wire::FetchT fetch;
    fetch.cursors.emplace_back(0, 0, 0, 10);
    machine.request<wire::DoneT>(*program, std::move(fetch)).value();
  }

  std::optional<ClientProcess> program;
};

TEST_F(FileOpener, HoldsMergingBackUntilItGoes) {
  fill();
  const std::uint64_t before = state().bytes;
  subscribe();
  machine.run_for(70s);
  EXPECT_EQ(state().bytes, before);
  machine.kill(*program->life);
  machine.run_for(35s);
  EXPECT_LT(state().bytes, before);
}

TEST_F(FileOpener, DoesNotHoldMergingBackForGood) {
  fill();
  const std::uint64_t before = state().bytes;
  subscribe();
  machine.run_for(wire::file_hold);
  EXPECT_EQ(state().bytes, before);
  machine.run_for(wire::file_hold + 35s);
  EXPECT_LT(state().bytes, before);
}

}  // namespace
}  // namespace runnel::sim
