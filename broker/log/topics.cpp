#include "broker/log/topics.h"

#include <runnel/pattern.h>

#include "broker/common/limits.h"
#include "broker/log/holes.h"
#include "broker/log/seek.h"
#include "stream/base/durability.h"
#include "stream/base/names.h"
#include "stream/base/random.h"
#include "stream/base/topic_settings.h"

namespace runnel::broker {
namespace {

template <class T>
void check_range(std::string_view what, std::optional<T> value, std::uint64_t least,
                 std::uint64_t most) {
  if (value && (std::uint64_t{*value} < least || std::uint64_t{*value} > most)) {
    throw make_error(ErrorCode::invalid_argument, "{} must be from {} to {}", what, least, most);
  }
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

void check_durability(const Topic& topic, const wire::SettingsT& settings) {
  check_same(topic, "durability", durability_name(topic.buffered),
             std::optional{durability_name(settings.buffered.value_or(topic.buffered))});
}

void apply(Topic& topic, const wire::SettingsT& settings) {
  for_each_topic_setting([&](const auto& setting) {
    if (const auto number = settings.*setting.sent)
      topic.*setting.value = setting.from_number(*number);
  });
}

void check_compaction(const Topic& topic) {
  if (topic.buffered || belongs_to_a_queue(topic.name)) {
    throw make_error(ErrorCode::invalid_argument, "topic {} cannot be compacted: it {}",
                     quote(topic.name), topic.buffered ? "is buffered" : "belongs to a queue");
  }
}

void refuse_default_retention(const Topic& topic, const wire::SettingsT& settings,
                              const TopicSettings& defaults) {
  if ((topic.retain_bytes > 0 && topic.retain_bytes == defaults.retain_bytes &&
       !settings.retain_bytes) ||
      (topic.retain_age > 0ms && topic.retain_age == defaults.retain_age && !settings.retain_ms)) {
    throw make_error(ErrorCode::conflict,
                     "topic {} has the broker's default retention, which also deletes the latest "
                     "record of a key: name its retention in the same change, to end it or keep it",
                     quote(topic.name));
  }
}

void check_cold_store(const wire::SettingsT& settings, const Config& config) {
  if (settings.cold_after_ms.value_or(0) > 0 && !config.cold) {
    throw Error{ErrorCode::invalid_argument,
                "no record can move to a cold store, since the broker has none: start it with "
                "--cold-store"};
  }
}

void check_growth(const Topic& topic, std::uint32_t partitions, bool compact) {
  const auto refuse = [&](std::string_view why) {
    throw make_error(ErrorCode::conflict, "topic {} has {} partitions, and cannot get {}: {}",
                     quote(topic.name), topic.partitions(), partitions, why);
  };
  if (partitions < topic.partitions()) refuse("partitions can only be added");
  if (belongs_to_a_queue(topic.name)) refuse("it belongs to a queue");
  if (compact && topic.floor.flush < topic.head.flush)
    refuse("it is compacted, and keys would leave their old values behind in other partitions");
}

}  // namespace

void check_settings(const wire::SettingsT& settings) {
  check_range("the number of partitions", settings.partitions, 1, format::max_partitions);
  for_each_topic_setting([&](const auto& setting) {
    check_range(fmt::format("the {}", setting.title), settings.*setting.sent, setting.least,
                setting.most);
  });
}

Topics::Topics(Context& context) : context_{context} {
  for (Topic& topic : context_.topic_table.all()) insert(std::move(topic));
}

void Topics::count_holes_of_older_formats() {
  for (auto& [key, topic] : by_key_) {
    if (topic.holes_are_counted || (!topic.buffered && topic.compacted_ends.empty())) continue;
    try {
      context_.changing_history(topic, [&, &old = topic] {
        context_.flush_table.count_holes(old);
        context_.topic_table.save(old);
      });
    } catch (const Error&) {
      // with_history() has reported the damage, which only leaves the count of records too high.
      continue;
    }
  }
}

void Topics::on(std::initializer_list<TopicChange> changes, const Listener& listener) {
  for (const TopicChange change : changes) listeners_.at(raw(change)).push_back(listener);
}

Topic& Topics::insert(Topic topic) {
  Topic& stored = by_key_[topic.key];
  stored = std::move(topic);
  by_name_[stored.name] = &stored;
  partitions_ += stored.partitions();
  return stored;
}

Topic& Topics::create(const std::string& name, const wire::SettingsT& settings, bool on_first_use,
                      const std::string& note) {
  check_name("topic", name);
  limits::check("bytes in a note", note.size(), limits::note_bytes);
  check_settings(settings);
  if (const auto found = by_name_.find(name); found != by_name_.end()) {
    Topic& topic = *found->second;
    check_same(topic, "a partition count of", topic.partitions(), settings.partitions);
    check_durability(topic, settings);
    for_each_topic_setting([&](const auto& setting) {
      check_same(topic, fmt::format("a {} of", setting.title),
                 setting.to_number(topic.*setting.value), settings.*setting.sent);
    });
    return topic;
  }
  if (on_first_use && !context_.config.auto_create) {
    throw make_error(ErrorCode::unknown_topic,
                     "there is no topic {}, and this broker makes none on first use: create it",
                     quote(name));
  }
  check_cold_store(settings, context_.config);
  // A queue's items must not expire, and must lie in one partition.
  const auto defaults =
      to_wire(belongs_to_a_queue(name) ? TopicSettings{} : context_.config.topic_defaults);
  const std::uint32_t partitions = settings.partitions.value_or(defaults->partitions.value_or(1));
  limits::check("topics", by_key_.size() + 1, context_.config.max_topics);
  limits::check("partitions", partitions_ + partitions, limits::partitions_in_all);
  Topic topic{.key = TopicKey{random_id()},
              .id = random_uuid(),
              .name = name,
              .buffered = settings.buffered.value_or(defaults->buffered.value_or(false))};
  topic.note = note;
  apply(topic, *defaults);
  // With the default retention, a compacted topic would lose each key that has not changed for a
  // while.
  if (settings.compact.value_or(false)) apply(topic, {.retain_bytes = 0, .retain_ms = 0});
  apply(topic, settings);
  if (topic.compact) check_compaction(topic);
  topic.floor.ends.resize(partitions);
  topic.head = topic.floor;
  context_.topic_table.save(topic);
  Topic& created = insert(std::move(topic));
  publish(TopicChange::created, created);
  return created;
}

Topic& Topics::alter(const std::string& name, const wire::SettingsT& settings,
                     const std::string& note, const CheckRoom& check_room) {
  Topic& topic = named(name);
  limits::check("bytes in a note", note.size(), limits::note_bytes);
  check_settings(settings);
  check_durability(topic, settings);
  check_cold_store(settings, context_.config);
  const bool compact = settings.compact.value_or(topic.compact);
  if (compact) check_compaction(topic);
  if (compact && !topic.compact)
    refuse_default_retention(topic, settings, context_.config.topic_defaults);
  if (const std::uint32_t count = settings.partitions.value_or(topic.partitions());
      count != topic.partitions()) {
    check_growth(topic, count, compact);
    const std::uint32_t added = count - topic.partitions();
    limits::check("partitions", partitions_ + added, limits::partitions_in_all);
    check_room(topic, added);
    partitions_ += added;
    topic.grown_at = topic.head.flush;
    topic.floor.ends.resize(count);
    topic.head.ends.resize(count);
  }
  apply(topic, settings);
  if (!note.empty()) topic.note = note;
  context_.topic_table.save(topic);
  publish(TopicChange::altered, topic);
  return topic;
}

std::vector<Offset> raised_starts(const Topic& topic, std::span<const Offset> starts) {
  std::vector<Offset> raised = topic.first_offsets();
  for (std::uint32_t partition = 0; partition < starts.size(); ++partition) {
    check_offset(topic, partition, starts[partition]);
    raised[partition] = std::max(raised[partition], starts[partition]);
  }
  return raised;
}

void Topics::set_starts(Topic& topic, std::vector<Offset> starts) {
  if (starts == topic.first_offsets()) return;
  topic.starts = std::move(starts);
  context_.topic_table.save(topic);
  publish(TopicChange::starts_raised, topic);
}

void Topics::remove(Topic& topic) {
  publish(TopicChange::deleting, topic);
  const TopicKey key = topic.key;
  context_.topic_table.mark_deleted(key);
  context_.segment_table.drop_all_of(key);
  partitions_ -= topic.partitions();
  by_name_.erase(topic.name);
  by_key_.erase(key);
}

Result<> Topics::catch_up(Topic& topic) {
  if (topic.mandate == 0 || request_ == 0 || topic.caught_up_in == request_) return {};
  // This is set first, because taking flushes in looks the topic up again.
  topic.caught_up_in = request_;
  Result<> taken_in = take_in_(topic);
  if (!taken_in) topic.caught_up_in = 0;
  return taken_in;
}

Topic& Topics::named(const std::string& name) {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) {
    throw make_error(ErrorCode::unknown_topic, "there is no topic {}", quote(name));
  }
  return at(found->second->key);
}

Topic* Topics::find(TopicKey key) {
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  std::ignore = catch_up(found->second);
  return &found->second;
}

Topic& Topics::at(TopicKey key) {
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) throw Error{ErrorCode::topic_deleted, "the topic was deleted"};
  or_throw(catch_up(found->second));
  return found->second;
}

void Topics::for_each_match(std::string_view pattern, std::string_view after,
                            const std::function<bool(const Topic&)>& visit) {
  // All matches start with the levels before the first wildcard. The prefix is without their last
  // '/', since a '*' may match no level.
  std::string_view prefix = pattern.substr(0, pattern.find_first_of("+*"));
  if (prefix.ends_with('/')) prefix.remove_suffix(1);
  for (auto next = after < prefix ? by_name_.lower_bound(prefix) : by_name_.upper_bound(after);
       next != by_name_.end() && next->first.starts_with(prefix); ++next) {
    if (!topic_matches(pattern, next->first)) continue;
    std::ignore = catch_up(*next->second);
    if (!visit(*next->second)) return;
  }
}

// The holes between the floor and the starts are not among the offsets that the topic shows.
wire::TopicStateT Topics::report(const Topic& topic) const {
  wire::TopicStateT state = describe(topic);
  for (const std::uint64_t hidden :
       holes_between(context_, topic, topic.floor.ends, state.first_offsets))
    state.holes -= hidden;
  return state;
}

wire::TopicPageT Topics::page(const wire::ListTopicsT& request, const User& user) {
  const std::string pattern = request.pattern.empty() ? "*" : request.pattern;
  check_pattern(pattern);
  wire::TopicPageT page;
  std::size_t partitions = 0;
  const std::size_t most = std::min<std::size_t>(request.most == 0 ? UINT32_MAX : request.most,
                                                 context_.thresholds.topics_per_page);
  const auto has_room = [&] {
    return page.topics.size() < most && partitions < wire::partitions_per_page;
  };
  for_each_match(pattern, request.with_totals ? "" : request.after, [&](const Topic& topic) {
    if (!mentions(topic.name, request.containing) ||
        (request.to_read ? !user.may(Right::read, On::topic, topic.name)
                         : !user.sees(On::topic, topic.name)))
      return true;
    if (has_room() && topic.name > request.after) {
      page.topics.push_back(std::make_unique<wire::TopicStateT>(report(topic)));
      partitions += topic.partitions();
    }
    if (!request.with_totals) return has_room();
    ++page.count;
    page.bytes += topic.stored_bytes();
    page.cold_bytes += topic.cold_bytes();
    page.committed_bytes += topic.head.bytes + topic.saved_bytes;
    page.committed_records += topic.head.offsets();
    return true;
  });
  return page;
}

wire::TopicStateT describe(const Topic& topic) {
  wire::TopicStateT state;
  state.key = raw(topic.key);
  state.id.assign(topic.id.bytes.begin(), topic.id.bytes.end());
  state.name = topic.name;
  state.settings = std::make_unique<wire::SettingsT>(
      wire::SettingsT{.partitions = topic.partitions(), .buffered = topic.buffered});
  for_each_topic_setting([&](const auto& setting) {
    *state.settings.*setting.sent = setting.to_number(topic.*setting.value);
  });
  state.note = topic.note;
  state.first_offsets = topic.first_offsets();
  state.end_offsets = topic.head.ends;
  state.bytes = topic.stored_bytes();
  state.cold_bytes = topic.cold_bytes();
  state.holes = topic.head.holes - topic.floor.holes;
  state.committed_bytes = topic.head.bytes + topic.saved_bytes;
  state.writers = topic.open_writers;
  return state;
}

}  // namespace runnel::broker
