#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/json/value.hpp>

#include "stream/base/errors.h"
#include "stream/base/topic_settings.h"
#include "tools/cli/listing.h"
#include "tools/cli/output.h"
#include "tools/cli/setting_options.h"
#include "tools/commands/admin_commands.h"

namespace runnel::tools {
namespace {

struct TopicArguments : AdminArguments {
  TopicSettings settings;
};

std::string describe_retention(const TopicInfo& topic) {
  std::vector<std::string> rules;
  if (topic.retain_bytes > 0) rules.push_back(format_size(topic.retain_bytes));
  if (topic.retain_age.count() > 0) rules.push_back(format_duration(topic.retain_age));
  if (topic.retain_until_acked) rules.emplace_back("until acked");
  return rules.empty() ? "off" : fmt::format("{}", fmt::join(rules, ", "));
}

std::string describe_compaction(const TopicInfo& topic) {
  if (!topic.compact) return "off";
  return fmt::format("on, after {}; tombstones stay {}", format_duration(topic.compact_after),
                     format_duration(topic.tombstone_age));
}

std::string describe_size(const TopicInfo& topic) {
  if (topic.cold_after == 0ms && topic.cold_bytes == 0) return format_size(topic.bytes);
  return fmt::format("{}: {} local, {} cold", format_size(topic.bytes),
                     format_size(topic.bytes - topic.cold_bytes), format_size(topic.cold_bytes));
}

void print_topic(const TopicInfo& topic, bool json) {
  if (json) return print_json(to_json(topic));
  print_table({{"name", topic.name},
               {"id", topic.id.to_string()},
               {"durability", std::string{format_durability(topic.durability)}},
               {"segment size", format_size(topic.segment_bytes)},
               {"retention", describe_retention(topic)},
               {"compression", std::string{format_compression(topic.compression)}},
               {"compaction", describe_compaction(topic)},
               {"cold after", topic.cold_after > 0ms ? format_duration(topic.cold_after) : "off"},
               {"records", std::to_string(topic.records())},
               {"size", describe_size(topic)},
               {"open writers", std::to_string(topic.open_writers)}});
  std::vector<std::vector<std::string>> rows{{}, {"PARTITION", "FIRST", "END", "ID"}};
  for (const PartitionInfo& partition : topic.partitions) {
    rows.push_back({std::to_string(partition.index), std::to_string(partition.first_offset),
                    std::to_string(partition.end_offset),
                    topic.partition_id(partition.index).to_string()});
  }
  print_table(rows);
}

void list(Admin& admin, const TopicArguments& arguments) {
  Listing listing{arguments.json, {"NAME", "PARTITIONS", "DURABILITY", "RECORDS", "SIZE"}};
  for (auto page = admin.list_topics_after(""); !page.empty();
       page = admin.list_topics_after(page.back().name)) {
    for (const TopicInfo& topic : page) {
      listing.add(topic, {topic.name, std::to_string(topic.partitions.size()),
                          std::string{format_durability(topic.durability)},
                          std::to_string(topic.records()), format_size(topic.bytes)});
    }
  }
  listing.finish();
}

void create(Admin& admin, const TopicArguments& arguments) {
  print_topic(admin.create_topic(arguments.name, arguments.settings), arguments.json);
}

void alter(Admin& admin, const TopicArguments& arguments) {
  const TopicSettings& settings = arguments.settings;
  bool names_one = settings.partitions.has_value();
  for_each_topic_setting([&](const auto& setting) {
    names_one = names_one || (settings.*setting.wanted).has_value();
  });
  if (!names_one) {
    throw Error{ErrorCode::invalid_argument,
                "name a setting to change (see 'runnel topic alter --help')"};
  }
  print_topic(admin.alter_topic(arguments.name, settings), arguments.json);
}

void clean(Admin& admin, const TopicArguments& arguments) {
  const TopicInfo topic = admin.describe_topic(arguments.name);
  arguments.confirm("Remove all {} records of topic {}?", topic.records(), quote(topic.name));
  admin.clean_topic(topic.name);
  if (arguments.json) print_topic(admin.describe_topic(topic.name), true);
}

void remove(Admin& admin, const TopicArguments& arguments) {
  const TopicInfo topic = admin.describe_topic(arguments.name);
  arguments.confirm("Delete topic {} and its {} records?", quote(topic.name), topic.records());
  admin.delete_topic(topic.name);
  if (arguments.json) print_topic(topic, true);
}

void add_alterable_settings(Command command, TopicSettings& settings) {
  for_each_topic_setting([&](const auto& setting) {
    add_setting_option(command, setting.flag, setting, settings, setting.help);
  });
  command.option("--partitions", "N", settings.partitions, parse_index,
                 "How many it has (default: 1); more can be added later");
}

}  // namespace

void define_topic_commands(Command program, Target& target) {
  AdminCommands<TopicArguments> topic{program, "topic", target};
  TopicSettings& settings = topic.arguments().settings;
  Command creation = topic.add("create", "Create a topic", "clicks --partitions 16 --retain-age 7d",
                               create, Takes::name);
  creation.option("--durability", "LEVEL", settings.durability, parse_durability,
                  "durable (default) or buffered");
  add_alterable_settings(creation, settings);
  topic.add("list", "List the topics", "--json", list, Takes::nothing);
  topic.add("describe", "Show a topic's settings and offsets", "clicks",
            show<&Admin::describe_topic, print_topic>, Takes::name);
  add_alterable_settings(topic.add("alter", "Change a topic's settings, or add partitions",
                                   "clicks --retain-bytes 10GiB", alter, Takes::name),
                         settings);
  topic.add("compact", "Merge small flushes and files now, and compact by key if that is on",
            "prices", show<&Admin::compact_topic, print_topic>, Takes::name);
  topic.add("clean", "Remove all records, and keep the topic, its offsets and its groups",
            "clicks --yes", clean, Takes::name_and_yes);
  topic.add("delete", "Remove a topic", "clicks --yes", remove, Takes::name_and_yes);
}

}  // namespace runnel::tools
