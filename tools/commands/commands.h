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

void define_topic_commands(Command program, Target& target);
void define_group_commands(Command program, Target& target);
void define_queue_commands(Command program, Target& target);
void define_user_commands(Command program, Target& target);
void define_produce(Command program, Target& target);
void define_consume(Command program, Target& target);
void define_subscribe(Command program, Target& target);
void define_store_commands(Command program);
void define_bench(Command program);

}  // namespace runnel::tools
