#include <runnel/admin.h>
#include <unistd.h>

#include <boost/json/value.hpp>

#include "stream/base/errors.h"
#include "stream/protocol/default_target.h"
#include "stream/protocol/store_tie.h"
#include "tools/cli/output.h"
#include "tools/cli/store_commands.h"
#include "tools/commands/commands.h"

namespace runnel::tools {

namespace {

void define_info(Command program, Target& target) {
  const auto json = std::make_shared<bool>();
  Command command = program.command("info", "Connect, and show the user and the kind of access",
                                    "runnel info --broker hub:7450");
  command.flag("--json", *json, "Print JSON");
  target.add_options(command);
  command.runs([json, &target] {
    const ConnectionInfo info = Admin{target.broker, target.client}.connection();
    const char* const access = info.access == Access::direct ? "direct" : "relayed";
    if (*json) {
      boost::json::object object{{"access", access},
                                 {"user", info.user},
                                 {"tls", info.encrypted},
                                 {"shared_file_system", info.shared_file_system}};
      set_bytes(object, "data_directory", info.data_directory.native());
      print_json(object);
    } else {
      print_table({{"access", access},
                   {"user", info.user},
                   {"TLS", info.encrypted ? "on" : "off"},
                   {"data directory", escape(info.data_directory.native())},
                   {"file system", info.shared_file_system ? "shared" : "local"}});
    }
    return 0;
  });
}

void define_console(Command program, Target& target) {
  Command command = program.command(
      "console", "Print a link that signs one browser in to the console as this user",
      "runnel console --broker hub:7450");
  target.add_options(command);
  command.runs([&target] {
    print(Admin{target.broker, target.client}.console_link() + '\n');
    return 0;
  });
}

void define_store_commands(Command program, char** argv) {
  const auto become_runnel_store = [argv] {
    const auto path =
        std::filesystem::read_symlink("/proc/self/exe").replace_filename("runnel-store");
    ::execv(path.c_str(), argv);
    throw file_error("run", path, errno);
  };
  for (const auto& [name, summary] :
       {verify_command, backup_command, salvage_command, bench_command})
    program.hand_over(name, summary, become_runnel_store);
}

}  // namespace

}  // namespace runnel::tools

int main(int argc, char** argv) {
  using namespace runnel::tools;
  Target target{runnel::default_broker(),
                runnel::tied_to_one_store(runnel::default_client_options())};
  return run_program("runnel", "Writes, reads and manages Runnel's streams.", argc, argv,
                     [&](Command program) {
                       target.add_options(program);
                       define_produce(program, target);
                       define_consume(program, target);
                       define_subscribe(program, target);
                       define_topic_commands(program, target);
                       define_group_commands(program, target);
                       define_queue_commands(program, target);
                       define_user_commands(program, target);
                       define_info(program, target);
                       define_console(program, target);
                       define_store_commands(program, argv);
                     });
}
