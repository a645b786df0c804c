#pragma once

#include "tools/cli/target.h"

namespace runnel::tools {

void define_topic_commands(Command program, Target& target);
void define_group_commands(Command program, Target& target);
void define_queue_commands(Command program, Target& target);
void define_user_commands(Command program, Target& target);
void define_produce(Command program, Target& target);
void define_consume(Command program, Target& target);
void define_subscribe(Command program, Target& target);

}  // namespace runnel::tools
