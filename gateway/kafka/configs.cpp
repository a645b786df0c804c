#include "gateway/kafka/configs.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <set>

#include "stream/base/compression.h"
#include "stream/base/topic_settings.h"

namespace runnel::kafka {
namespace {

constexpr std::string_view never = "9223372036854775807";
constexpr std::size_t max_value_bytes = 255;

enum class Kind : std::uint8_t {
  mapped,
  /// The setting is accepted and ignored, since it changes nothing that a client can see.
  hint,
  /// Only the setting's default is accepted, since Runnel always behaves that way.
  fixed,
};
struct Known {
  std::string_view name;
  std::string_view by_default;
  Kind kind;
};

constexpr auto known_configs = std::to_array<Known>({
    {"cleanup.policy", "delete", Kind::mapped},
    {"compression.gzip.level", "-1", Kind::hint},
    {"compression.lz4.level", "9", Kind::hint},
    {"compression.type", "producer", Kind::mapped},
    {"compression.zstd.level", "3", Kind::hint},
    {"delete.retention.ms", "86400000", Kind::mapped},
    {"file.delete.delay.ms", "60000", Kind::hint},
    {"flush.messages", never, Kind::mapped},
    {"flush.ms", never, Kind::mapped},
    {"follower.replication.throttled.replicas", "", Kind::hint},
    {"index.interval.bytes", "4096", Kind::hint},
    {"leader.replication.throttled.replicas", "", Kind::hint},
    {"local.retention.bytes", "-2", Kind::fixed},
    {"local.retention.ms", "-2", Kind::fixed},
    {"max.compaction.lag.ms", never, Kind::mapped},
    {"max.message.bytes", "1048588", Kind::mapped},
    {"message.downconversion.enable", "false", Kind::hint},
    {"message.format.version", "3.0-IV1", Kind::hint},
    {"message.timestamp.after.max.ms", never, Kind::fixed},
    {"message.timestamp.before.max.ms", never, Kind::fixed},
    {"message.timestamp.difference.max.ms", never, Kind::fixed},
    {"message.timestamp.type", "CreateTime", Kind::fixed},
    {"min.cleanable.dirty.ratio", "0.5", Kind::hint},
    {"min.compaction.lag.ms", "0", Kind::mapped},
    {"min.insync.replicas", "1", Kind::fixed},
    {"preallocate", "false", Kind::hint},
    {"remote.storage.enable", "false", Kind::fixed},
    {"retention.bytes", "-1", Kind::mapped},
    {"retention.ms", "-1", Kind::mapped},
    {"segment.bytes", "1073741824", Kind::mapped},
    {"segment.index.bytes", "10485760", Kind::hint},
    {"segment.jitter.ms", "0", Kind::hint},
    {"segment.ms", "604800000", Kind::hint},
    {"unclean.leader.election.enable", "false", Kind::hint},
});

const Known& known(std::string_view name) {
  const auto* const found = std::ranges::find(known_configs, name, &Known::name);
  if (found == known_configs.end())
    throw Refusal{Code::invalid_config, "{} is not a topic setting that Runnel knows", quote(name)};
  return *found;
}

std::string text_of(const Configs& configs, const std::string& name) {
  const auto found = configs.find(name);
  return found == configs.end() ? std::string{known(name).by_default} : found->second;
}

std::int64_t number_of(const Configs& configs, const std::string& name, std::int64_t least) {
  const std::string text = boost::trim_copy(text_of(configs, name));
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size() || number < least)
    throw Refusal{Code::invalid_config, "{} must be a whole number, and at least {}", name, least};
  return number;
}

std::set<std::string> words_in(const std::string& list) {
  std::set<std::string> words;
  boost::split(words, list, boost::is_any_of(", "));
  words.erase("");
  return words;
}

struct Policy {
  bool compacts = false;
  bool deletes = false;
};

Policy policy_of(const Configs& configs) {
  std::set<std::string> words = words_in(text_of(configs, "cleanup.policy"));
  const Policy policy{words.erase("compact") > 0, words.erase("delete") > 0};
  if (!words.empty())
    throw Refusal{Code::invalid_config, "cleanup.policy must be delete, compact or both"};
  return policy;
}

// Runnel has neither gzip nor snappy, and stores with the one that is most like it.
Compression compression_of(const Configs& configs) {
  const std::string name = text_of(configs, "compression.type");
  if (name == "producer" || name == "uncompressed") return Compression::none;
  if (name == "lz4" || name == "snappy") return Compression::lz4;
  if (name == "zstd" || name == "gzip") return Compression::zstd;
  throw Refusal{Code::invalid_config, "{} is not a compression.type", quote(name)};
}

void refuse_what_is_not_honoured(const Configs& configs, Durability durability) {
  for (const auto& [name, value] : configs) {
    const Known& config = known(name);
    if (value.size() > max_value_bytes || value.find('\n') != std::string::npos)
      throw Refusal{Code::invalid_config, "{} must be one line of at most 255 bytes", name};
    if (config.kind == Kind::hint && (name.ends_with(".ms") || name.ends_with(".bytes")))
      std::ignore = number_of(configs, name, 0);
    if (config.kind == Kind::fixed && !boost::iequals(boost::trim_copy(value), config.by_default)) {
      throw Refusal{Code::invalid_config, "Runnel cannot honour {}={}: it can only be {}", name,
                    escape(value), config.by_default};
    }
  }
  if (number_of(configs, "max.compaction.lag.ms", 1) < std::chrono::days{1} / 1ms)
    throw Refusal{Code::invalid_config,
                  "Runnel cannot honour a max.compaction.lag.ms of under a day"};
  const bool wants_syncs = std::min(number_of(configs, "flush.messages", 1),
                                    number_of(configs, "flush.ms", 0)) != INT64_MAX;
  if (wants_syncs && durability == Durability::buffered)
    throw Refusal{Code::invalid_config,
                  "a buffered topic cannot honour flush.messages or flush.ms"};
}

}  // namespace

TopicSettings settings_for(const Configs& configs, std::size_t partitions, Durability durability) {
  constexpr std::int64_t century = std::chrono::years{100} / 1ms;
  refuse_what_is_not_honoured(configs, durability);
  std::ignore = max_batch_bytes(configs);
  const auto milliseconds_of = [&](const std::string& name) {
    return std::chrono::milliseconds{
        std::clamp<std::int64_t>(number_of(configs, name, -1), 1, century)};
  };
  const Policy policy = policy_of(configs);
  TopicSettings settings;
  if (configs.contains("cleanup.policy")) settings.compact = policy.compacts;
  if (configs.contains("compression.type")) settings.compression = compression_of(configs);
  if (configs.contains("delete.retention.ms")) {
    std::ignore = number_of(configs, "delete.retention.ms", 0);
    settings.tombstone_age = milliseconds_of("delete.retention.ms");
  }
  // With a lag of 0 Kafka still spares its newest segment. Runnel's default lag does the same job,
  // so it stays.
  if (number_of(configs, "min.compaction.lag.ms", 0) > 0)
    settings.compact_after = milliseconds_of("min.compaction.lag.ms");
  if (configs.contains("segment.bytes"))
    settings.segment_bytes =
        std::clamp<std::uint64_t>(number_of(configs, "segment.bytes", 14), 4_KiB, 1024_GiB);
  if (configs.contains("retention.ms"))
    settings.retain_age =
        number_of(configs, "retention.ms", -1) < 0 ? 0ms : milliseconds_of("retention.ms");
  if (configs.contains("retention.bytes")) {
    // Kafka's limit is for each partition, and Runnel's is for the whole topic.
    const std::int64_t bytes = number_of(configs, "retention.bytes", INT64_MIN);
    settings.retain_bytes =
        bytes < 0 ? 0 : std::clamp<std::uint64_t>(bytes, 1, 1024 * 1024_GiB) * partitions;
  }
  if (!policy.deletes) {
    settings.retain_bytes = 0;
    settings.retain_age = 0ms;
  }
  return settings;
}

// Runnel deletes a topic's oldest records, so a busy partition would empty a quiet one.
void refuse_size_for_each(const Configs& configs, std::size_t partitions) {
  if (partitions == 1 || number_of(configs, "retention.bytes", INT64_MIN) < 0 ||
      !policy_of(configs).deletes)
    return;
  throw Refusal{Code::invalid_config,
                "Runnel cannot honour retention.bytes for each of several partitions. For a limit "
                "on the whole topic, use 'runnel topic alter --retain-bytes'"};
}

Configs configs_of(const TopicSettings& defaults, std::size_t partitions) {
  Configs configs;
  if (defaults.retain_age.value_or(0ms) > 0ms)
    configs["retention.ms"] = std::to_string(defaults.retain_age.value().count());
  if (defaults.retain_bytes.value_or(0) > 0)
    configs["retention.bytes"] =
        std::to_string((defaults.retain_bytes.value() - 1) / partitions + 1);
  if (defaults.compression.value_or(Compression::none) != Compression::none)
    configs["compression.type"] = format_compression(defaults.compression.value());
  return configs;
}

namespace {

/// What `configs` leave out has Runnel's default.
TopicRules rules_for(const Configs& configs, std::size_t partitions, Durability durability) {
  const TopicSettings settings = settings_for(configs, partitions, durability);
  TopicRules rules;
  for_each_topic_setting([&](const auto& setting) {
    rules.*setting.value = (settings.*setting.wanted).value_or(rules.*setting.value);
  });
  return rules;
}

/// Kafka's form of each setting that both have, except for the cleanup policy.
Configs spelled(const TopicRules& rules, std::size_t partitions) {
  const bool compresses = rules.compression != Compression::none;
  return {
      {"compression.type",
       compresses ? std::string{format_compression(rules.compression)} : "producer"},
      {"delete.retention.ms", std::to_string(rules.tombstone_age.count())},
      {"min.compaction.lag.ms", std::to_string(std::max(rules.compact_after, 1ms).count())},
      {"retention.bytes",
       rules.retain_bytes > 0 ? std::to_string((rules.retain_bytes - 1) / partitions + 1) : "-1"},
      {"retention.ms", rules.retain_age > 0ms ? std::to_string(rules.retain_age.count()) : "-1"},
      {"segment.bytes", std::to_string(rules.segment_bytes)}};
}

Configs from_note(std::string_view note) {
  std::vector<std::string> lines;
  boost::split(lines, note, boost::is_any_of("\n"));
  Configs configs;
  for (const std::string& line : lines) {
    if (const std::size_t equals = line.find('='); equals != std::string::npos)
      configs[line.substr(0, equals)] = line.substr(equals + 1);
  }
  return configs;
}

}  // namespace

std::string to_note(const Configs& configs, std::size_t partitions) {
  // These come back from configs_of() without a note. One that is set to its default would not.
  Configs implied = spelled(rules_for(configs, partitions, Durability::durable), partitions);
  const Configs defaults = spelled({}, partitions);
  std::erase_if(implied,
                [&](const auto& config) { return config.second == defaults.at(config.first); });
  implied["cleanup.policy"] = "compact";
  std::string note = "kafka";
  for (const auto& config : configs) {
    if (std::ranges::count(implied, config) == 0)
      note += fmt::format("\n{}={}", config.first, config.second);
  }
  return note;
}

// A setting that does not change is not sent, since Kafka's form of it may be rounded. Nor is a
// setting that Kafka cannot express, because it has its default in both `before` and `after`.
TopicSettings changes_for(const Configs& before, const Configs& after, const TopicInfo& topic) {
  const TopicRules old = rules_for(before, topic.partitions.size(), topic.durability);
  const TopicRules wanted = rules_for(after, topic.partitions.size(), topic.durability);
  TopicSettings settings;
  for_each_topic_setting([&](const auto& setting) {
    if (wanted.*setting.value != old.*setting.value)
      settings.*setting.wanted = wanted.*setting.value;
  });
  // The broker turns compaction on only if it is told what becomes of the retention.
  if (settings.compact == true) {
    settings.retain_bytes = settings.retain_bytes.value_or(topic.retain_bytes);
    settings.retain_age = settings.retain_age.value_or(topic.retain_age);
  }
  return settings;
}

Configs configs_of(const TopicInfo& topic, std::string_view note) {
  Configs given = from_note(note);
  const bool retains = topic.retain_bytes > 0 || topic.retain_age > 0ms;
  if (const Policy policy = policy_of(given);
      policy.compacts != topic.compact || (retains && !policy.deletes)) {
    const char* const compacting = retains ? "compact,delete" : "compact";
    given["cleanup.policy"] = topic.compact ? compacting : "delete";
  }
  const std::size_t partitions = topic.partitions.size();
  const Configs meant = spelled(rules_for(given, partitions, topic.durability), partitions);
  for (const auto& [name, value] : spelled(topic, partitions)) {
    if (meant.at(name) != value) given[name] = value;
  }
  return given;
}

void apply(Configs& configs, const IncrementalAlterConfigs::Change& change) {
  std::ignore = known(change.name);
  if (change.operation == ConfigOperation::remove) {
    configs.erase(change.name);
    return;
  }
  if (!change.value) throw Refusal{Code::invalid_request, "{} has no value", change.name};
  if (change.operation == ConfigOperation::set) {
    configs[change.name] = *change.value;
    return;
  }
  if (change.name != "cleanup.policy")
    throw Refusal{Code::invalid_config, "{} is not a list", change.name};
  std::set<std::string> words = words_in(text_of(configs, change.name));
  for (const std::string& word : words_in(*change.value)) {
    if (change.operation == ConfigOperation::append) {
      words.insert(word);
    } else {
      words.erase(word);
    }
  }
  configs[change.name] = fmt::format("{}", fmt::join(words, ","));
}

std::vector<DescribeConfigs::Entry> describe(const Configs& configs) {
  std::vector<DescribeConfigs::Entry> entries;
  for (const Known& config : known_configs) {
    const std::string name{config.name};
    const bool is_default = !configs.contains(name);
    entries.push_back({.name = name,
                       .value = text_of(configs, name),
                       .is_default = is_default,
                       .source = is_default ? ConfigSource::by_default : ConfigSource::topic});
  }
  return entries;
}

std::vector<DescribeConfigs::Entry> describe_broker(const TopicSettings& defaults,
                                                    bool auto_create) {
  Configs configs{{"auto.create.topics.enable", auto_create ? "true" : "false"},
                  {"default.replication.factor", "1"},
                  {"num.partitions", std::to_string(defaults.partitions.value_or(1))}};
  for (const auto& [name, of_a_topic] : {std::pair{"compression.type", "compression.type"},
                                         {"log.cleanup.policy", "cleanup.policy"},
                                         {"log.message.timestamp.type", "message.timestamp.type"},
                                         {"log.retention.ms", "retention.ms"},
                                         {"message.max.bytes", "max.message.bytes"},
                                         {"min.insync.replicas", "min.insync.replicas"}})
    configs[name] = text_of(configs_of(defaults, 1), of_a_topic);
  std::vector<DescribeConfigs::Entry> entries;
  for (const auto& [name, value] : configs) {
    entries.push_back({.name = name,
                       .value = value,
                       .is_read_only = true,
                       .is_default = true,
                       .source = ConfigSource::by_default});
  }
  return entries;
}

std::size_t max_batch_bytes(const Configs& configs) {
  return number_of(configs, "max.message.bytes", 0);
}

}  // namespace runnel::kafka
