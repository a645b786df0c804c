#include "tests/sim/operator.h"

#include "stream/base/logging.h"
#include "stream/base/names.h"
#include "stream/base/rare_path.h"
#include "stream/protocol/admin_messages.h"
#include "tests/sim/audits.h"
#include "tests/sim/backup.h"

namespace runnel::sim {

TopicSettings Operator::some_retention() const {
  TopicSettings settings{.retain_bytes = 0, .retain_age = 0ms, .retain_until_acked = false};
  if (one_in(sizing_odds_)) settings.retain_bytes = 1 + below(one_in(2) ? 1_KiB : 6_KiB);
  if (one_in(5)) settings.retain_age = std::chrono::milliseconds{1 + below(4000)};
  if (one_in(6)) settings.retain_until_acked = true;
  if (world_.machine.cold_cache_bytes > 0)
    settings.cold_after =
        std::chrono::milliseconds{one_in(5) ? 0 : 1 + below(one_in(2) ? 100 : 2000)};
  return settings;
}

TopicSettings Operator::some_settings() const {
  TopicSettings settings = some_retention();
  settings.partitions = one_of<std::uint32_t>({1, 1, 2, 3, 7});
  settings.durability = one_in(buffering_odds_) ? Durability::buffered : Durability::durable;
  if (world_.rewrites && settings.durability == Durability::durable && one_in(2)) {
    if (one_in(2))
      settings = {.partitions = settings.partitions, .cold_after = settings.cold_after};
    settings.compact = !one_in(4);
    settings.compact_after = std::chrono::milliseconds{one_in(2) ? 0 : below(3000)};
    settings.tombstone_age = std::chrono::milliseconds{1 + below(4000)};
  }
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
  if (!unanswered_creations_.contains(name) && one_in(2)) sized.compression = some_codec();
  const std::set<std::string> earlier_groups = world_.started_groups;
  auto made = world_.machine.create_topic(name, sized);
  if (!made) {
    unanswered_creations_[name] = sized;
    return nullptr;
  }
  History& topic = world_.add_topic(made.value());
  topic.is_keyed = settings.compact.has_value();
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
  if (one_in(3)) look_for_a_time(topic);
  if (one_in(4)) look_at_a_group();
  if (one_in(4)) idle_group_.place_or_forget(topic);
  if (world_.rewrites && one_in(4)) compact(topic);
  if (world_.rewrites && one_in(8)) {
    return check_backup(world_, [&] {
      compact(topic);
      world_.machine.run_for(up_to(500ms));
    });
  }
  if (one_in(deletion_odds_) && !lasting_.contains(&topic)) return remove(topic);
  if (kept_whole_.contains(&topic)) return;
  one_in(3) ? clean(topic) : alter(topic);
}

void Operator::alter(History& topic) {
  TopicSettings settings = one_in(3) ? TopicSettings{} : some_retention();
  if (one_in(3)) settings.compression = some_codec();
  if (topic.is_keyed && one_in(3)) settings.compact = !one_in(3);
  // It is refused if the topic has more, or is compacted.
  if (one_in(3)) settings.partitions = 2 + below(History::most_partitions - 1);
  log(LogLevel::info, "altering {}", topic.topic.info.name);
  topic.allow(settings);
  wire::AlterTopicT request;
  request.name = topic.topic.info.name;
  request.settings = to_wire(settings);
  std::ignore = world_.machine.request<wire::TopicStateT>(std::move(request));
}

void Operator::compact(const History& topic) {
  log(LogLevel::info, "compacting {}", topic.topic.info.name);
  std::ignore =
      world_.machine.request<wire::CompactingT>(wire::CompactTopicT{.topic = topic.topic.key});
}

void Operator::look_for_a_time(History& topic) {
  const Timestamp time = Timestamp{std::chrono::years{60} + world_.machine.scheduler.now()} -
                         up_to(one_in(2) ? 100ms : 1s);
  if (const auto offsets = find_time(world_, topic, time)) topic.found_times[time] = *offsets;
}

void Operator::look_at_a_group() {
  const std::set<std::string>& names = world_.started_groups;
  const std::string name =
      names.empty() ? "" : *std::next(names.begin(), static_cast<long>(below(names.size())));
  if (name.empty()) return;
  auto answer = world_.machine.request<wire::GroupT>(describe_group_request(name));
  if (!answer) return;
  const GroupInfo group = from_wire(std::move(answer.value()));
  for (const GroupPartition& partition : group.partitions)
    expect(partition.lag > 0 || partition.lag_time == 0s,
           "group {} is behind in time, with no record to read", name);
  if (group.readers.empty() || !one_in(3)) return;
  world_.has_evicted = true;
  std::ignore = world_.machine.request(
      evict_request(group, group.readers[below(group.readers.size())].client.id));
}

void Operator::clean(History& topic) {
  log(LogLevel::info, "cleaning {}", topic.topic.info.name);
  wire::CleanTopicT request{.topic = topic.topic.key};
  if (!topic.seen().empty() && one_in(2)) {
    rare_path<"simulation: one partition loses its first records">();
    const auto [partition, offset] =
        std::next(topic.seen().begin(), static_cast<long>(below(topic.seen().size())))->first;
    request.starts.resize(partition + 1);
    request.starts.back() = offset;
    topic.has_starts = true;
  }
  topic.allow_cleaning();
  if (world_.machine.request(request)) topic.cleaning_is_over();
}

void Operator::remove(History& topic) {
  log(LogLevel::info, "deleting {}", topic.topic.info.name);
  topic.doomed = true;
  if (!world_.machine.request(wire::DeleteTopicT{.topic = topic.topic.key}))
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
    expect(listed.contains(topic.topic.key) != topic.doomed, "topic {} {}", topic.topic.info.name,
           topic.doomed ? "is listed, though it is deleted" : "was lost");
  }
  idle_group_.settle();
}

}  // namespace runnel::sim
