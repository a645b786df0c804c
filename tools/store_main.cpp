#include "tools/cli/target.h"
#include "tools/store/commands.h"

int main(int argc, char** argv) {
  using namespace runnel::tools;
  Target unused;
  return run_program("runnel", "Carries out the commands of runnel that hold a broker's code.",
                     argc, argv, [&](Command program) {
                       // An alias of runnel may give them to every command.
                       unused.add_options(program);
                       define_maintenance(program);
                       define_bench(program);
                     });
}
