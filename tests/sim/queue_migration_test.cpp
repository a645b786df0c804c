// The queues that formats 1 and 2 kept in topics, moved into the catalog on a machine that fails.
#include <gmock/gmock.h>

#include "stream/base/item_states.h"
#include "stream/protocol/queue_messages.h"
#include "tests/sim/golden.h"

namespace runnel::sim {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

/// Each topic, and each queue's settings, counts and items, but for their times.
std::vector<std::string> queues_of(Machine& machine) {
  std::vector<std::string> lines;
  const auto page =
      std::move(machine.request<wire::TopicPageT>(wire::ListTopicsT{.pattern = "+/*"}).value());
  for (const auto& topic : page.topics) {
    if (topic->name.starts_with("queue-state/")) lines.push_back(topic->name);
    if (!topic->name.starts_with(queue_prefix)) continue;
    const std::string queue = topic->name.substr(queue_prefix.size());
    const wire::QueueStateT state =
        machine.request<wire::QueueStateT>(wire::DescribeQueueT{.queue = queue}).value();
    std::string& line = lines.emplace_back(fmt::format("{}: {} tries, back-off {} to {}, {} dead;",
                                                       queue, state.max_tries, state.backoff_ms,
                                                       state.max_backoff_ms, state.dead));
    for (const ItemState listed : queue::item_states) {
      auto items = machine.request<wire::ItemPageT>(
          wire::ListItemsT{.queue = queue, .state = raw(listed), .most = 99});
      for (const wire::ItemRow& item : items.value().items)
        line +=
            fmt::format(" {} {}/{}", queue::format_item_state(listed), item.item(), item.tries());
    }
  }
  return lines;
}

std::vector<std::string> migrated_at_every_step(const std::string& golden) {
  auto expected = [&] {
    Machine machine{0};
    install_golden(machine, golden);
    EXPECT_TRUE(machine.start_broker());
    return queues_of(machine);
  }();
  for (int step = 0;; ++step) {
    Machine machine{static_cast<std::uint64_t>(step)};
    install_golden(machine, golden);
    machine.storage.before_change = [&machine, left = std::make_shared<int>(step)] {
      if ((*left)-- == 0) machine.lose_power();
    };
    std::ignore = machine.start_broker();
    // The old topics' files go after the start.
    machine.run_for(1s);
    machine.storage.before_change = nullptr;
    if (machine.broker_runs()) {
      EXPECT_GT(step, 10);
      return expected;
    }
    EXPECT_TRUE(machine.start_broker()) << "step " << step;
    EXPECT_EQ(queues_of(machine), expected) << "step " << step;
    if (testing::Test::HasFailure()) return {};
  }
}

TEST(QueueMigration, OfFormat1LosesNothingToAPowerLossAtAnyStep) {
  EXPECT_THAT(
      migrated_at_every_step("version-1-queue"),
      ElementsAre(
          "jobs: 5 tries, back-off 0 to 3600000, 1 dead; waiting 2/1 waiting 3/0 waiting 4/0"));
}

// The store's clock was far ahead of this machine's, which must not lengthen a lease or a delay.
TEST(QueueMigration, OfFormat2LosesNothingToAPowerLossAtAnyStep) {
  EXPECT_THAT(
      migrated_at_every_step("version-2-killed"),
      UnorderedElementsAre("empty: 5 tries, back-off 0 to 3600000, 0 dead;",
                           "jobs: 3 tries, back-off 0 to 1200000, 2 dead; waiting 2/2 waiting 7/0 "
                           "waiting 9/0 leased 1/1 delayed 3/1 delayed 8/0",
                           "slow: 5 tries, back-off 864000000 to 2592000000, 0 dead; delayed 0/1"));
  Machine machine{0};
  install_golden(machine, "version-2-killed");
  ASSERT_TRUE(machine.start_broker());
  const Process observer{machine};
  for (const auto& [state, longest] : {std::pair{ItemState::leased, queue::limits::lease},
                                       {ItemState::delayed, queue::limits::delay}}) {
    auto listed = machine.request<wire::ItemPageT>(
        wire::ListItemsT{.queue = "jobs", .state = raw(state), .most = 9});
    for (const wire::ItemRow& item : listed.value().items)
      EXPECT_LE(Timestamp{Duration{item.until_ns()}}, observer.wall_time() + longest);
  }
}

}  // namespace
}  // namespace runnel::sim
