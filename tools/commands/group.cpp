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
};

void print_group(const GroupInfo& group, bool json) {
  if (json) return print_json(to_json(group));
  std::vector<std::vector<std::string>> rows{
      {"TOPIC", "PARTITION", "POSITION", "END", "LAG", "MEMBER", "MISSED"}};
  for (const GroupPartition& entry : group.partitions) {
    rows.push_back({entry.topic, std::to_string(entry.partition), std::to_string(entry.position),
                    std::to_string(entry.end_offset), std::to_string(entry.lag),
                    entry.member.empty() ? "-" : entry.member, std::to_string(entry.missed)});
  }
  print_table(rows);
}

void list(Admin& admin, const GroupArguments& arguments) {
  Listing listing{arguments.json, {"NAME", "MEMBERS", "PARTITIONS", "LAG", "MISSED"}};
  for (auto page = admin.list_groups_after(""); !page.empty();
       page = admin.list_groups_after(page.back())) {
    for (const std::string& name : page) {
      try {
        const GroupInfo group = admin.describe_group(name);
        listing.add(group, {group.name, std::to_string(group.members),
                            std::to_string(group.partitions.size()), std::to_string(group.lag()),
                            std::to_string(group.missed())});
      } catch (const Error& error) {
        // It was deleted meanwhile.
        if (error.code() != ErrorCode::unknown_group) throw;
      }
    }
  }
  listing.finish();
}

void describe(Admin& admin, const GroupArguments& arguments) {
  print_group(admin.describe_group(arguments.name), arguments.json);
}

void reset(Admin& admin, const GroupArguments& arguments) {
  const From place = parse_from(arguments.to);
  if (arguments.event_time && place.kind != From::Kind::time)
    throw Error{ErrorCode::invalid_argument, "--event-time needs a time in --to"};
  const From to = arguments.event_time ? as_event_time(place) : place;
  if (!arguments.yes)
    confirm(fmt::format("Move the positions of group {} to {}?", quote(arguments.name),
                        quote(arguments.to)));
  print_group(admin.reset_group(arguments.name, to, arguments.scope), arguments.json);
}

void remove(Admin& admin, const GroupArguments& arguments) {
  const GroupInfo group = admin.describe_group(arguments.name);
  if (!arguments.yes) confirm(fmt::format("Delete group {} and its positions?", quote(group.name)));
  admin.delete_group(group.name);
  if (arguments.json) print_group(group, true);
}

}  // namespace

void define_group_commands(Command program, Target& target) {
  AdminCommands<GroupArguments> group{program, "group", target};
  group.add("list", "List the groups, with their lag", "--json", list, Takes::nothing);
  group.add("describe", "Show a group's position and lag in each partition", "billing", describe,
            Takes::name);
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
  group.add("delete", "Remove a stopped group", "billing --yes", remove, Takes::name_and_yes);
}

}  // namespace runnel::tools
