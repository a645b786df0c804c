#include "tests/sim/operator.h"

#include "stream/base/logging.h"
#include "stream/base/names.h"

namespace runnel::sim {

TopicSettings Operator::some_retention() const {
  TopicSettings settings{.retain_bytes = 0, .retain_age = 0ms, .retain_until_acked = false};
  if (one_in(sizing_odds_)) settings.retain_bytes = 1 + below(one_in(2) ? 1_KiB : 6_KiB);
  if (one_in(5)) settings.retain_age = std::chrono::milliseconds{1 + below(4000)};
  if (one_in(6)) settings.retain_until_acked = true;
  return settings;
}

TopicSettings Operator::some_settings() const {
  TopicSettings settings = some_retention();
  settings.partitions = one_of<std::uint32_t>({1, 1, 2, 3, 7});
  settings.durability = one_in(buffering_odds_) ? Durability::buffered : Durability::durable;
  return settings;
}

History* Operator::create_some_topic() {
  const std::string name = fmt::format("{}/{}", one_of({"a", "b"}), below(4));
  const auto is_namesake = [&](const History* topic) { return topic->topic.info.name == name; };
  if (unanswered_creations_.contains(name) ||
      std::ranges::any_of(world_.living_topics(), is_namesake) ||
      std::ranges::any_of(unanswered_deletions_, is_namesake))
    return nullptr;
  return create(name, some_settings());
}

History* Operator::create(const std::string& name, const TopicSettings& settings) {
  TopicSettings sized = settings;
  sized.segment_bytes = settings.segment_bytes.value_or(4_KiB << below(5));
  const std::set<std::string> earlier_groups = world_.started_groups;
  auto made = world_.machine.create_topic(name, sized);
  if (made.error() != nullptr) {
    unanswered_creations_[name] = sized;
    return nullptr;
  }
  History& topic = world_.add_topic(made.value());
  log(LogLevel::info, "made {}: {} partitions, buffered {}, retaining {} bytes, {} ms, acked {}",
      name, topic.topic.partitions(), topic.buffered(), topic.topic.info.retain_bytes,
      topic.topic.info.retain_age.count(), topic.topic.info.retain_until_acked);
  const bool may_be_older = unanswered_creations_.erase(name) > 0;
  for (const std::string& group : world_.late_groups) {
    if (!may_be_older && earlier_groups.contains(group)) continue;
    world_.groups[{group, &topic}].may_start_late = true;
    for (std::uint32_t index = 0; index < topic.topic.partitions(); ++index)
      topic.saw_ack(index, UINT64_MAX);
  }
  return &topic;
}

void Operator::do_something() {
  const std::vector<History*> living = world_.living_topics();
  if (living.empty() || one_in(4)) {
    create_some_topic();
    return;
  }
  History& topic = *living[below(living.size())];
  if (one_in(deletion_odds_) && !lasting_.contains(&topic)) return remove(topic);
  if (kept_whole_.contains(&topic)) return;
  one_in(3) ? clean(topic) : alter(topic);
}

void Operator::alter(History& topic) {
  const TopicSettings settings = some_retention();
  log(LogLevel::info, "altering {}", topic.topic.info.name);
  topic.allow(settings);
  wire::AlterTopicT request;
  request.name = topic.topic.info.name;
  request.settings = to_wire(settings);
  std::ignore = world_.machine.request<wire::TopicStateT>(std::move(request));
}

void Operator::clean(History& topic) {
  log(LogLevel::info, "cleaning {}", topic.topic.info.name);
  topic.allow_cleaning();
  if (world_.machine.request(wire::CleanTopicT{.topic = topic.topic.key}).error() == nullptr)
    topic.cleaning_is_over();
}

void Operator::remove(History& topic) {
  log(LogLevel::info, "deleting {}", topic.topic.info.name);
  topic.doomed = true;
  if (world_.machine.request(wire::DeleteTopicT{.topic = topic.topic.key}).error() != nullptr)
    unanswered_deletions_.push_back(&topic);
}

void Operator::settle() {
  for (History* topic : std::exchange(unanswered_deletions_, {})) remove(*topic);
  for (const auto& [name, settings] : std::map{unanswered_creations_}) create(name, settings);
  expect(unanswered_deletions_.empty() && unanswered_creations_.empty(),
         "a healed broker does not make or delete topics");
  std::set<std::uint64_t> listed;
  for (wire::ListTopicsT request;;) {
    const auto page = std::move(world_.machine.request<wire::TopicPageT>(request).value());
    if (page.topics.empty()) break;
    for (const auto& topic : page.topics) listed.insert(topic->key);
    request.after = page.topics.back()->name;
  }
  for (const History& topic : world_.topics) {
    const bool is_hidden = topic.doomed || topic.topic.info.name.starts_with(internal_topic_prefix);
    expect(listed.contains(topic.topic.key) != is_hidden, "topic {} {}", topic.topic.info.name,
           is_hidden ? "is listed, though it is deleted or internal" : "was lost");
  }
}

}  // namespace runnel::sim
