#include <runnel/admin.h>

#include <boost/json/value.hpp>

#include "stream/errors.h"
#include "tools/commands.h"
#include "tools/output.h"
#include "tools/values.h"

namespace runnel::tools {
namespace {

struct TopicArguments {
  std::string name;
  TopicSettings settings;
  bool json = false;
  bool yes = false;
};

std::uint64_t record_count(const TopicInfo& topic) {
  std::uint64_t records = 0;
  for (const PartitionInfo& partition : topic.partitions)
    records += partition.end_offset - partition.first_offset;
  return records;
}

boost::json::value to_json(const TopicInfo& topic) {
  boost::json::array partitions;
  for (const PartitionInfo& partition : topic.partitions) {
    partitions.push_back({{"index", partition.index},
                          {"id", topic.partition_id(partition.index).to_string()},
                          {"first_offset", partition.first_offset},
                          {"end_offset", partition.end_offset}});
  }
  return {{"name", topic.name},
          {"id", topic.id.to_string()},
          {"durability", format_durability(topic.durability)},
          {"segment_bytes", topic.segment_bytes},
          {"records", record_count(topic)},
          {"bytes", topic.bytes},
          {"open_writers", topic.open_writers},
          {"partitions", std::move(partitions)}};
}

void print_topic(const TopicInfo& topic, bool json) {
  if (json) return print_json(to_json(topic));
  print_table({{"name", topic.name},
               {"id", topic.id.to_string()},
               {"durability", std::string{format_durability(topic.durability)}},
               {"segment size", format_size(topic.segment_bytes)},
               {"records", std::to_string(record_count(topic))},
               {"size", format_size(topic.bytes)},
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
  boost::json::array objects;
  std::vector<std::vector<std::string>> rows{
      {"NAME", "PARTITIONS", "DURABILITY", "RECORDS", "SIZE"}};
  for (const TopicInfo& topic : admin.list_topics()) {
    if (arguments.json) objects.push_back(to_json(topic));
    rows.push_back({topic.name, std::to_string(topic.partitions.size()),
                    std::string{format_durability(topic.durability)},
                    std::to_string(record_count(topic)), format_size(topic.bytes)});
  }
  arguments.json ? print_json(objects) : print_table(rows);
}

void create(Admin& admin, const TopicArguments& arguments) {
  print_topic(admin.create_topic(arguments.name, arguments.settings), arguments.json);
}

void describe(Admin& admin, const TopicArguments& arguments) {
  print_topic(admin.describe_topic(arguments.name), arguments.json);
}

void clean(Admin& admin, const TopicArguments& arguments) {
  const TopicInfo topic = admin.describe_topic(arguments.name);
  if (!arguments.yes)
    confirm(
        fmt::format("Remove all {} records of topic {}?", record_count(topic), quote(topic.name)));
  admin.clean_topic(topic.name);
  if (arguments.json) print_topic(admin.describe_topic(topic.name), true);
}

void remove(Admin& admin, const TopicArguments& arguments) {
  const TopicInfo topic = admin.describe_topic(arguments.name);
  if (!arguments.yes)
    confirm(
        fmt::format("Delete topic {} and its {} records?", quote(topic.name), record_count(topic)));
  admin.delete_topic(topic.name);
  if (arguments.json) print_topic(topic, true);
}

}  // namespace

void define_topic_commands(Command program, Target& target) {
  const auto arguments = std::make_shared<TopicArguments>();
  Command topic = program.command("topic", "Manage topics");
  const auto define = [&](const std::string& name, const std::string& summary,
                          const std::string& example, void (*run)(Admin&, const TopicArguments&)) {
    Command command = topic.command(name, summary, "runnel topic " + name + " " + example);
    if (run != list) command.operand("NAME", arguments->name, "The topic");
    command.flag("--json", arguments->json, "Print JSON");
    if (run == clean || run == remove) command.flag("--yes", arguments->yes, "Do not ask first");
    target.add_options(command);
    command.runs([&target, arguments, run] {
      Admin admin{target.broker, target.client};
      run(admin, *arguments);
      return 0;
    });
    return command;
  };

  TopicSettings& settings = arguments->settings;
  Command creation = define("create", "Create a topic", "clicks --segment-size 256MiB", create);
  creation.option("--durability", "LEVEL", settings.durability, parse_durability,
                  "durable (default) or buffered");
  creation.option("--segment-size", "SIZE", settings.segment_bytes, parse_size,
                  "Where segment files roll (default: 1GiB)");
  define("list", "List the topics", "--json", list);
  define("describe", "Show a topic's settings and offsets", "clicks", describe);
  define("clean", "Remove all records, and keep the topic, its offsets and its groups",
         "clicks --yes", clean);
  define("delete", "Remove a topic", "clicks --yes", remove);
}

}  // namespace runnel::tools
