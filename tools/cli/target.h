#pragma once

#include <runnel/client_options.h>

#include "tools/cli/arguments.h"

namespace runnel::tools {

/// How the commands reach the broker. It is filled in before any of them runs.
struct Target {
  std::string broker;
  ClientOptions client;

  /// Adds --broker and the like to a command.
  void add_options(Command& command);
};

}  // namespace runnel::tools
