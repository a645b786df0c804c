#include <cstdlib>

#include "tools/commands.h"
#include "tools/values.h"

namespace runnel::tools {

void Target::add_options(Command& command) {
  command.option("--broker", "HOST:PORT", broker, parse_text,
                 "The broker (default: RUNNEL_BROKER, or 127.0.0.1:7450)");
  command.option("--reconnect-timeout", "TIME", client.reconnect_timeout, parse_duration,
                 "How long to try to get a lost broker back (default: 30s)");
}

}  // namespace runnel::tools

int main(int argc, char** argv) {
  using namespace runnel::tools;
  const char* const variable = ::secure_getenv("RUNNEL_BROKER");
  Target target{variable != nullptr && *variable != '\0'
                    ? variable
                    : std::string{runnel::default_broker_address},
                {}};
  return run_program("runnel", "Writes, reads and manages Runnel's streams.", argc, argv,
                     [&](Command program) {
                       target.add_options(program);
                       define_produce(program, target);
                       define_consume(program, target);
                       define_topic_commands(program, target);
                       define_group_commands(program, target);
                       define_store_commands(program);
                       define_bench(program);
                     });
}
