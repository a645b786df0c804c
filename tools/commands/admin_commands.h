#pragma once

#include <fmt/format.h>
#include <runnel/admin.h>

#include "tools/cli/output.h"
#include "tools/commands/commands.h"

namespace runnel::tools {

struct AdminArguments {
  std::string name;
  bool json = false;
  bool yes = false;

  /// Asks the user, unless --yes was given. Throws if the user does not agree.
  template <class... Values>
  void confirm(fmt::format_string<Values...> question, Values&&... values) const {
    if (!yes) tools::confirm(fmt::format(question, std::forward<Values>(values)...));
  }
};

/// The verb that makes one call with the name, and prints what that returns.
template <auto Call, auto Print, class Client, class Arguments>
void show(Client& client, const Arguments& arguments) {
  Print((client.*Call)(arguments.name), arguments.json);
}

enum class Takes : std::uint8_t { nothing, name, name_and_yes };

/// A noun such as `topic`, and the verbs under it.
template <class Arguments, class Client = Admin>
class AdminCommands {
 public:
  AdminCommands(Command program, const std::string& noun, Target& target)
      : noun_{noun}, command_{program.command(noun, "Manage " + noun + "s")}, target_{target} {}

  Command add(const std::string& verb, const std::string& summary, const std::string& example,
              void (*run)(Client&, const Arguments&), Takes takes) {
    Command command =
        command_.command(verb, summary, "runnel " + noun_ + " " + verb + " " + example);
    if (takes != Takes::nothing) command.operand("NAME", arguments_->name, "The " + noun_);
    command.flag("--json", arguments_->json, "Print JSON");
    command.flag("--yes", arguments_->yes,
                 takes == Takes::name_and_yes ? "Do not ask first" : "No effect: this never asks");
    target_.add_options(command);
    command.runs([&target = target_, arguments = arguments_, run] {
      Client client{target.broker, target.client};
      run(client, *arguments);
      return 0;
    });
    return command;
  }

  Arguments& arguments() { return *arguments_; }

 private:
  std::string noun_;
  Command command_;
  Target& target_;
  std::shared_ptr<Arguments> arguments_ = std::make_shared<Arguments>();
};

}  // namespace runnel::tools
