#pragma once

#include "tools/cli/arguments.h"

namespace runnel::tools {

void define_maintenance(Command program);
void define_bench(Command program);

}  // namespace runnel::tools
