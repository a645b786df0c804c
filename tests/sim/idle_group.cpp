#include "tests/sim/idle_group.h"

#include "stream/base/rare_path.h"
#include "stream/protocol/admin_messages.h"
#include "tests/sim/audits.h"

namespace runnel::sim {
namespace {

constexpr const char* idle_group_name = "idle";

}  // namespace

void IdleGroup::place_or_forget(const History& topic) {
  const Position now = positions_[topic.topic.key];
  // A request that went unanswered may still arrive, after a later one.
  if (now == Position::unknown) return;
  change(topic, now == Position::none ? Position::stored : Position::none);
}

void IdleGroup::change(const History& topic, Position wanted) {
  const std::uint64_t key = topic.topic.key;
  const Result<wire::DoneT> answer =
      wanted == Position::stored
          ? world_.machine.request(reset_request(idle_group_name, {key}, {}, From::start()))
          : world_.machine.request(wire::ForgetTopicT{.group = idle_group_name, .topic = key});
  positions_[key] = answer ? wanted : Position::unknown;
  if (positions_[key] == Position::none) rare_path<"simulation: a group forgets a topic">();
}

void IdleGroup::settle() {
  for (const History* topic : world_.living_topics()) {
    const auto found = positions_.find(topic->topic.key);
    if (found == positions_.end()) continue;
    const Position expected = found->second;
    const bool is_stored = !positions_of(world_, idle_group_name, *topic).empty();
    const std::string& name = topic->topic.info.name;
    expect(is_stored || expected != Position::stored, "a reset in {} was lost", name);
    expect(!is_stored || expected != Position::none, "a forgotten position in {} is back", name);
    if (expected != Position::none) change(*topic, Position::none);
    expect(found->second == Position::none, "a healed broker does not forget {}", name);
  }
}

}  // namespace runnel::sim
