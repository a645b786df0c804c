#include "broker/topics.h"

#include <runnel/pattern.h>

#include "broker/limits.h"
#include "stream/credentials.h"
#include "stream/durability.h"
#include "stream/names.h"

namespace runnel::broker {
namespace {

constexpr std::uint64_t default_segment_bytes = 1_GiB;
constexpr std::uint64_t max_retain_ms = std::chrono::milliseconds{std::chrono::years{100}}.count();
constexpr std::size_t partitions_per_page = 50'000;

template <class T>
void check_range(std::string_view what, std::optional<T> value, std::uint64_t least,
                 std::uint64_t most) {
  if (value && (*value < least || *value > most)) {
    throw make_error(ErrorCode::invalid_argument, "{} must be from {} to {}", what, least, most);
  }
}

void check_settings(const wire::SettingsT& settings) {
  check_range("the number of partitions", settings.partitions, 1, format::max_partitions);
  check_range("the segment size in bytes", settings.segment_bytes, limits::min_segment_bytes,
              limits::max_segment_bytes);
  check_range("the retention age in milliseconds", settings.retain_ms, 0, max_retain_ms);
}

template <class T>
void check_same(const Topic& topic, std::string_view what, T has, std::optional<T> wanted) {
  if (wanted && *wanted != has) {
    throw make_error(ErrorCode::conflict, "topic {} exists with {} {}, not {}", quote(topic.name),
                     what, has, *wanted);
  }
}

std::string_view durability_name(bool buffered) {
  return format_durability(buffered ? Durability::buffered : Durability::durable);
}

void check_fixed_settings(const Topic& topic, const wire::SettingsT& settings) {
  check_same(topic, "a partition count of", topic.partitions(), settings.partitions);
  check_same(topic, "durability", durability_name(topic.buffered),
             std::optional{durability_name(settings.buffered.value_or(topic.buffered))});
}

void apply(Topic& topic, const wire::SettingsT& settings) {
  topic.segment_bytes = settings.segment_bytes.value_or(topic.segment_bytes);
  topic.retain_bytes = settings.retain_bytes.value_or(topic.retain_bytes);
  topic.retain_ms = settings.retain_ms.value_or(topic.retain_ms);
  topic.retain_until_acked = settings.retain_until_acked.value_or(topic.retain_until_acked);
}

}  // namespace

Topics::Topics(Context& context) : context_{context} {
  for (Topic& topic : context_.catalog.topics()) insert(std::move(topic));
}

Topic& Topics::insert(Topic topic) {
  Topic& stored = by_key_[topic.key];
  stored = std::move(topic);
  by_name_[stored.name] = &stored;
  partitions_ += stored.partitions();
  return stored;
}

Topic& Topics::create(const std::string& name, const wire::SettingsT& settings) {
  check_name("topic", name);
  check_settings(settings);
  if (const auto found = by_name_.find(name); found != by_name_.end()) {
    Topic& topic = *found->second;
    check_fixed_settings(topic, settings);
    check_same(topic, "a segment size of", topic.segment_bytes, settings.segment_bytes);
    check_same(topic, "a retention in bytes of", topic.retain_bytes, settings.retain_bytes);
    check_same(topic, "a retention in milliseconds of", topic.retain_ms, settings.retain_ms);
    check_same(topic, "retention until acked", topic.retain_until_acked,
               settings.retain_until_acked);
    return topic;
  }
  const std::uint32_t partitions = settings.partitions.value_or(1);
  limits::check("topics", by_key_.size() + 1, context_.config.max_topics);
  limits::check("partitions", partitions_ + partitions, limits::partitions_in_all);
  Topic topic{.key = TopicKey{random_id()},
              .id = random_uuid(),
              .name = name,
              .buffered = settings.buffered.value_or(false),
              .segment_bytes = default_segment_bytes};
  apply(topic, settings);
  topic.floor.ends.resize(partitions);
  topic.head = topic.floor;
  context_.catalog.save_topic(topic);
  return insert(std::move(topic));
}

Topic& Topics::alter(const std::string& name, const wire::SettingsT& settings) {
  Topic& topic = named(name);
  check_settings(settings);
  check_fixed_settings(topic, settings);
  apply(topic, settings);
  context_.catalog.save_topic(topic);
  return topic;
}

void Topics::remove(const Topic& topic) {
  const TopicKey key = topic.key;
  context_.catalog.delete_topic(key);
  partitions_ -= topic.partitions();
  by_name_.erase(topic.name);
  by_key_.erase(key);
}

Topic& Topics::named(const std::string& name) {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) {
    throw make_error(ErrorCode::unknown_topic, "there is no topic {}", quote(name));
  }
  return *found->second;
}

Topic* Topics::find(TopicKey key) {
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? nullptr : &found->second;
}

Topic& Topics::at(TopicKey key) {
  Topic* const topic = find(key);
  if (topic == nullptr) throw Error{ErrorCode::topic_deleted, "the topic was deleted"};
  return *topic;
}

void Topics::for_each_match(std::string_view pattern, std::string_view after,
                            const std::function<bool(const Topic&)>& visit) const {
  // The levels before the first wildcard, without their last '/', since a '*' may match no level.
  std::string_view prefix = pattern.substr(0, pattern.find_first_of("+*"));
  if (prefix.ends_with('/')) prefix.remove_suffix(1);
  for (auto next = after < prefix ? by_name_.lower_bound(prefix) : by_name_.upper_bound(after);
       next != by_name_.end() && next->first.starts_with(prefix); ++next) {
    if (topic_matches(pattern, next->first) && !visit(*next->second)) return;
  }
}

wire::TopicPageT Topics::page(const wire::ListTopicsT& request) const {
  const std::string pattern = request.pattern.empty() ? "*" : request.pattern;
  check_pattern(pattern);
  wire::TopicPageT page;
  std::size_t partitions = 0;
  for_each_match(pattern, request.after, [&](const Topic& topic) {
    page.topics.push_back(std::make_unique<wire::TopicStateT>(describe(topic)));
    partitions += topic.partitions();
    return page.topics.size() < context_.thresholds.topics_per_page &&
           partitions < partitions_per_page;
  });
  return page;
}

wire::TopicStateT describe(const Topic& topic) {
  wire::TopicStateT state;
  state.key = raw(topic.key);
  state.id.assign(topic.id.bytes.begin(), topic.id.bytes.end());
  state.name = topic.name;
  state.settings = std::make_unique<wire::SettingsT>(
      wire::SettingsT{.partitions = topic.partitions(),
                      .buffered = topic.buffered,
                      .segment_bytes = topic.segment_bytes,
                      .retain_bytes = topic.retain_bytes,
                      .retain_ms = topic.retain_ms,
                      .retain_until_acked = topic.retain_until_acked});
  state.first_offsets = topic.floor.ends;
  state.end_offsets = topic.head.ends;
  state.bytes = topic.head.bytes - topic.floor.bytes;
  state.committed_bytes = topic.head.bytes;
  state.writers = topic.open_writers;
  return state;
}

}  // namespace runnel::broker
