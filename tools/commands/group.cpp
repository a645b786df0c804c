#include <runnel/admin.h>

#include <boost/json/value.hpp>

#include "stream/base/errors.h"
#include "tools/cli/listing.h"
#include "tools/cli/output.h"
#include "tools/cli/values.h"
#include "tools/commands/admin_commands.h"

namespace runnel::tools {
namespace {

struct GroupArguments : AdminArguments {
  std::string to = "start";
  bool event_time = false;
  GroupScope scope;
  std::string member;
};

std::string format_seconds(std::chrono::nanoseconds time) {
  return fmt::format("{:.1f}", std::chrono::duration<double>{time}.count());
}

void print_members(const GroupInfo& group) {
  std::vector<Row> rows{
      {}, {"MEMBER", "NAME", "HOST", "PID", "USER", "PARTITIONS", "LAG", "SECONDS SINCE ACK"}};
  for (const auto& [client, since_ack] : group.readers) {
    std::uint64_t partitions = 0;
    std::uint64_t lag = 0;
    for (const GroupPartition& entry : group.partitions) {
      if (entry.member != client.id) continue;
      ++partitions;
      lag += entry.lag;
    }
    rows.push_back({client.id, client.name, client.host,
                    client.pid == 0 ? "-" : std::to_string(client.pid), client.user,
                    std::to_string(partitions), std::to_string(lag), format_seconds(since_ack)});
  }
  if (!group.readers.empty()) print_table(rows);
}

void print_group(const GroupInfo& group, bool json) {
  if (json) return print_json(to_json(group));
  std::vector<std::vector<std::string>> rows{
      {"TOPIC", "PARTITION", "POSITION", "END", "LAG", "MEMBER", "MISSED", "LAG SECONDS"}};
  for (const GroupPartition& entry : group.partitions) {
    rows.push_back({entry.topic, std::to_string(entry.partition),
                    entry.has_position ? std::to_string(entry.position) : "no position",
                    std::to_string(entry.end_offset), std::to_string(entry.lag),
                    entry.member.empty() ? "-" : entry.member, std::to_string(entry.missed),
                    format_seconds(entry.lag_time)});
  }
  print_table(rows);
  print_members(group);
}

void list(Admin& admin, const GroupArguments& arguments) {
  Listing listing{arguments.json,
                  {"NAME", "MEMBERS", "PARTITIONS", "LAG", "MISSED", "LAG SECONDS"}};
  for (auto page = admin.list_groups_after(""); !page.empty();
       page = admin.list_groups_after(page.back())) {
    for (const std::string& name : page) {
      try {
        const GroupInfo group = admin.describe_group(name);
        listing.add(group, {group.name, std::to_string(group.members),
                            std::to_string(group.partitions.size()), std::to_string(group.lag()),
                            std::to_string(group.missed()), format_seconds(group.lag_time())});
      } catch (const Error& error) {
        // It was deleted meanwhile.
        if (error.code() != ErrorCode::unknown_group) throw;
      }
    }
  }
  listing.finish();
}

void reset(Admin& admin, const GroupArguments& arguments) {
  const From place = parse_from(arguments.to);
  if (arguments.event_time && place.kind != From::Kind::time)
    throw Error{ErrorCode::invalid_argument, "--event-time needs a time in --to"};
  const From to = arguments.event_time ? as_event_time(place) : place;
  arguments.confirm("Move the positions of group {} to {}?", quote(arguments.name),
                    quote(arguments.to));
  print_group(admin.reset_group(arguments.name, to, arguments.scope), arguments.json);
}

void remove(Admin& admin, const GroupArguments& arguments) {
  const GroupInfo group = admin.describe_group(arguments.name);
  arguments.confirm("Delete group {} and its positions?", quote(group.name));
  admin.delete_group(group.name);
  if (arguments.json) print_group(group, true);
}

void evict(Admin& admin, const GroupArguments& arguments) {
  arguments.confirm("Evict {} from group {}?", quote(arguments.member), quote(arguments.name));
  admin.evict_member(arguments.name, arguments.member);
}

void forget(Admin& admin, const GroupArguments& arguments) {
  if (!arguments.scope.topic)
    throw Error{ErrorCode::invalid_argument, "name the topic to forget with --topic"};
  arguments.confirm("Drop the positions of group {} in topic {}?", quote(arguments.name),
                    quote(*arguments.scope.topic));
  admin.forget_topic(arguments.name, *arguments.scope.topic);
}

}  // namespace

void define_group_commands(Command program, Target& target) {
  AdminCommands<GroupArguments> group{program, "group", target};
  group.add("list", "List the groups, with their lag", "--json", list, Takes::nothing);
  group.add("describe", "Show a group's position and lag in each partition, and its members",
            "billing", show<&Admin::describe_group, print_group>, Takes::name);
  Command resetting = group.add("reset", "Move a stopped group's positions",
                                "billing --to '15m ago'", reset, Takes::name_and_yes);
  GroupArguments& arguments = group.arguments();
  resetting.option("--to,--from", "PLACE", arguments.to, parse_text,
                   "start (default), end, an offset or a time");
  resetting.flag("--event-time", arguments.event_time, "The time is the records' own");
  resetting.option("--topic", "NAME", arguments.scope.topic, parse_text,
                   "Only this topic, which the group need not have read");
  resetting.option("--partition", "N", arguments.scope.partition, parse_index,
                   "Only this partition");
  group
      .add("evict", "Give a member's partitions to the others", "billing 5f0c9e3a1b2d4c67", evict,
           Takes::name_and_yes)
      .operand("MEMBER", arguments.member, "Its id, or its name if no other member has that");
  group
      .add("forget", "Drop a group's positions in a topic that it no longer reads",
           "billing --topic old-orders", forget, Takes::name_and_yes)
      .option("--topic", "NAME", arguments.scope.topic, parse_text, "The topic");
  group.add("delete", "Remove a stopped group", "billing --yes", remove, Takes::name_and_yes);
}

}  // namespace runnel::tools
