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
  machine.run_for(35s);
  EXPECT_LT(audit(), 50);
}

TEST_F(Background, MergingWaitsForAProgramThatOpensTheFilesItself) {
  fill();
  const std::uint64_t before = state().bytes;
  ClientProcess program{machine};
  wire::RegisterConsumerT request;
  request.opens_files = true;
  request.start =
      std::make_unique<wire::LocateT>(locate_request(history->topic.key, {}, From::start()));
  machine.request<wire::LocatedT>(program, std::move(request)).value();
  machine.run_for(70s);
  EXPECT_EQ(state().bytes, before);
  machine.kill(*program.life);
  machine.run_for(35s);
  EXPECT_LT(state().bytes, before);
}

}  // namespace
}  // namespace runnel::sim
