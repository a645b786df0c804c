#include <runnel/admin.h>

#include <boost/json/value.hpp>

#include "stream/base/errors.h"
#include "stream/protocol/default_target.h"
#include "tools/cli/output.h"
#include "tools/cli/values.h"
#include "tools/commands/commands.h"

namespace runnel::tools {

void Target::add_options(Command& command) {
  command.option("--broker", "HOST:PORT,...", broker, parse_text,
                 "The broker, with its standbys (default: RUNNEL_BROKER, or 127.0.0.1:7450)");
  command.option("--reconnect-timeout", "TIME", client.reconnect_timeout, parse_duration,
                 "How long to try to get a lost broker back (default: 30s)");
  command.option(
      "--mount", "DIR", client.data_directory, parse_text,
      "The broker's data directory on this host (default: RUNNEL_MOUNT, or the broker's path)");
  command.option("--access", "MODE", client.access, parse_access,
                 "direct or relayed (default: RUNNEL_ACCESS, or direct where possible)");
  command.option("--token-file", "FILE", client.token_file, parse_text,
                 "Default: RUNNEL_TOKEN, RUNNEL_TOKEN_FILE, or the one in the data directory");
  command.option(
      "--tls", "on|off",
      [this](const std::string& text) {
        client.encryption = parse_switch(text) ? Encryption::tls : Encryption::none;
      },
      "Default: on beyond loopback, or with --tls-ca");
  command.option("--client-name", "NAME", client.name, parse_text,
                 "What operators see this as (default: RUNNEL_CLIENT_NAME, or runnel)");
  command.option("--tls-ca", "FILE", client.tls_ca, parse_text,
                 "The certificates to trust (default: RUNNEL_TLS_CA, or the system's)");
}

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

}  // namespace

}  // namespace runnel::tools

int main(int argc, char** argv) {
  using namespace runnel::tools;
  Target target{runnel::default_broker(), runnel::default_client_options()};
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
                       define_store_commands(program);
                       define_bench(program);
                     });
}
