#include "tools/cli/target.h"

#include "tools/cli/values.h"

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

}  // namespace runnel::tools
