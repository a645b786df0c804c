#include <runnel/admin.h>

#include <boost/json/value.hpp>

#include "stream/base/rights.h"
#include "tools/cli/listing.h"
#include "tools/cli/output.h"
#include "tools/cli/values.h"
#include "tools/commands/admin_commands.h"

namespace runnel::tools {
namespace {

struct UserArguments : AdminArguments {
  std::string right;
  RightScope scope;
  UserLimits limits;
  std::chrono::milliseconds overlap = default_token_overlap;
};

std::string connections_of(const UserInfo& user) {
  return user.max_connections == 0 ? "any" : std::to_string(user.max_connections);
}

std::string rate_of(const UserInfo& user) {
  return user.max_bytes_per_second == 0 ? "any" : format_size(user.max_bytes_per_second) + "/s";
}

void print_user(const UserInfo& user, bool json) {
  if (json) return print_json(to_json(user));
  std::vector<Row> rows{
      {"name", user.name}, {"connections", connections_of(user)}, {"rate", rate_of(user)}};
  if (user.old_tokens_until)
    rows.push_back({"old tokens end", format_time(*user.old_tokens_until)});
  if (user.permissions.empty()) rows.push_back({"rights", "none"});
  for (const auto& [right, on, pattern] : user.permissions) {
    rows.push_back({"may " + std::string{format_right(right)},
                    (on == On::topic ? "topic " : "group ") + pattern});
  }
  print_table(rows);
}

void print_token(const UserArguments& arguments, const std::string& token) try {
  if (!arguments.json) return print(token + '\n');
  print_json(boost::json::object{{"name", arguments.name}, {"token", token}});
} catch (const Error& error) {
  throw make_error(error.code(),
                   "{}. The user's new token is lost: get another with 'runnel user rotate'",
                   error.what());
}

void create(Admin& admin, const UserArguments& arguments) {
  print_token(arguments, admin.create_user(arguments.name, arguments.limits));
}

void rotate(Admin& admin, const UserArguments& arguments) {
  print_token(arguments, admin.rotate_token(arguments.name, arguments.overlap));
  say(arguments.overlap == 0ms ? "the old token has ended"
                               : "the old token ends in " + format_duration(arguments.overlap));
}

void list(Admin& admin, const UserArguments& arguments) {
  Listing listing{arguments.json, {"NAME", "RIGHTS", "CONNECTIONS", "RATE"}};
  for (const UserInfo& user : admin.list_users()) {
    listing.add(user, {user.name, std::to_string(user.permissions.size()), connections_of(user),
                       rate_of(user)});
  }
  listing.finish();
}

void alter(Admin& admin, const UserArguments& arguments) {
  if (!arguments.limits.max_connections && !arguments.limits.max_bytes_per_second)
    throw Error{ErrorCode::invalid_argument, "name --max-connections or --max-rate"};
  print_user(admin.alter_user(arguments.name, arguments.limits), arguments.json);
}

template <UserInfo (Admin::*Change)(std::string_view, Right, const RightScope&)>
void change_right(Admin& admin, const UserArguments& arguments) {
  print_user((admin.*Change)(arguments.name, parse_right(arguments.right), arguments.scope),
             arguments.json);
}

void remove(Admin& admin, const UserArguments& arguments) {
  const UserInfo user = admin.describe_user(arguments.name);
  arguments.confirm("Delete user {} and end its tokens?", quote(user.name));
  admin.delete_user(user.name);
  if (arguments.json) print_user(user, true);
}

void add_limits(Command command, UserLimits& limits) {
  const auto or_off = [](std::uint64_t (*parse)(std::string_view)) {
    return [parse](const std::string& text) { return text == "off" ? 0 : parse(text); };
  };
  command.option("--max-connections", "N|off", limits.max_connections, or_off(parse_count),
                 "How many it may have at once");
  command.option("--max-rate", "SIZE|off", limits.max_bytes_per_second, or_off(parse_size),
                 "Bytes a second, read and written together");
}

void add_right(Command command, UserArguments& arguments) {
  command.operand("RIGHT", arguments.right, "read, write, manage or monitor");
  command.option("--topic", "PATTERN", arguments.scope.topic, parse_text,
                 "On these topics, such as 'logs/*'");
  command.option("--group", "PATTERN", arguments.scope.group, parse_text,
                 "On these groups and named subscribers");
}

}  // namespace

void define_user_commands(Command program, Target& target) {
  AdminCommands<UserArguments> user{program, "user", target};
  UserArguments& arguments = user.arguments();
  add_limits(user.add("create", "Make a user with no rights, and print its token",
                      "billing > billing.token", create, Takes::name),
             arguments.limits);
  user.add("list", "List the users", "--json", list, Takes::nothing);
  user.add("describe", "Show a user's rights and limits", "billing",
           show<&Admin::describe_user, print_user>, Takes::name);
  add_right(
      user.add("grant", "Give a user a right", "billing read --topic 'orders/*' --group billing",
               change_right<&Admin::grant>, Takes::name),
      arguments);
  add_right(user.add("revoke", "Take a right back, on one pattern or on all", "billing read",
                     change_right<&Admin::revoke>, Takes::name),
            arguments);
  add_limits(
      user.add("alter", "Change a user's limits", "billing --max-rate 10MiB", alter, Takes::name),
      arguments.limits);
  user.add("rotate", "Print a new token, and let the old one run out", "billing --overlap 1d",
           rotate, Takes::name)
      .option("--overlap", "TIME", arguments.overlap, parse_duration,
              "How long the old token still works (default: 1h)");
  user.add("delete", "Remove a user, and disconnect it", "billing --yes", remove,
           Takes::name_and_yes);
}

}  // namespace runnel::tools
