// A store of format 1, opened on a machine that fails at each step.
#include <fstream>

#include "tests/sim/scripted_fixture.h"

namespace runnel::sim {
namespace {

namespace fs = std::filesystem;

void install(Machine& machine, const fs::path& golden) {
  Process installer{machine};
  for (const auto& entry : fs::recursive_directory_iterator{golden}) {
    const fs::path path = "/data" / entry.path().lexically_relative(golden);
    if (entry.is_directory()) {
      installer.disk().make_directory(path);
    } else {
      std::ifstream in{entry.path(), std::ios::binary};
      const auto file = installer.disk().create(path);
      machine.storage.write(*installer.life, *machine.storage.find(path), 0,
                            std::string{std::istreambuf_iterator<char>{in}, {}});
      file->sync_now();
    }
    installer.disk().sync_directory(path.parent_path());
  }
}

/// All records, and all positions of the group.
std::pair<std::vector<ValuesByPlace>, std::vector<Offset>> contents(World& world) {
  std::vector<ValuesByPlace> records;
  const auto page = std::move(world.machine.request<wire::TopicPageT>(wire::ListTopicsT{}).value());
  std::vector<Offset> positions;
  for (const auto& state : page.topics) {
    History& topic = world.add_topic(*state);
    topic.holds_copies = true;
    records.push_back(read_to_the_end(world, topic)->values);
    for (const std::string group : {"readers", "g"})
      std::ranges::copy(positions_of(world, group, topic), std::back_inserter(positions));
  }
  return {records, positions};
}

class Migration : public testing::TestWithParam<const char*> {};

TEST_P(Migration, LosesNothingToAPowerLossAtAnyStep) {
  const fs::path golden = fs::path{GOLDEN_DIRECTORY} / GetParam();
  const auto expected = [&] {
    World world{0};
    install(world.machine, golden);
    EXPECT_FALSE(world.machine.start_broker());
    return contents(world);
  }();
  ASSERT_THAT(expected.first, testing::Contains(testing::SizeIs(testing::Ge(10))));
  ASSERT_THAT(expected.second, testing::Contains(testing::Gt(0)));
  for (int step = 0;; ++step) {
    World world{static_cast<std::uint64_t>(step)};
    Machine& machine = world.machine;
    install(machine, golden);
    machine.storage.before_change = [&machine, left = std::make_shared<int>(step)] {
      if ((*left)-- == 0) machine.lose_power();
    };
    std::ignore = machine.start_broker();
    machine.storage.before_change = nullptr;
    if (machine.broker_runs()) {
      EXPECT_GT(step, 10);
      break;
    }
    ASSERT_FALSE(machine.start_broker()) << "step " << step;
    ASSERT_EQ(contents(world), expected) << "step " << step;
  }
}

INSTANTIATE_TEST_SUITE_P(Catalog, Migration,
                         testing::Values("version-1", "version-1-killed", "version-2"));

}  // namespace
}  // namespace runnel::sim
