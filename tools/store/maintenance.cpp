#include <runnel/maintenance.h>

#include "stream/base/errors.h"
#include "tools/cli/output.h"
#include "tools/cli/progress.h"
#include "tools/cli/store_commands.h"
#include "tools/cli/values.h"
#include "tools/store/commands.h"
#include "tools/store/salvage.h"

namespace runnel::tools {
namespace {

int scan(const std::string& verb, const std::function<ScanTotals(const ScanCallbacks&)>& run) {
  catch_interrupts();
  std::optional<Progress> progress{"checked"};
  const ScanTotals totals =
      run({.on_problem =
               [&](const std::string& problem) {
                 progress->clear();
                 print(problem + '\n');
               },
           .on_progress =
               [&](const ScanTotals& so_far) {
                 if (interrupted()) throw Error{ErrorCode::closed, "interrupted"};
                 progress->update(so_far.records, so_far.bytes, so_far.expected_bytes);
               }});
  progress.reset();
  const bool had_some = verb == "copied" && totals.copied_bytes < totals.bytes;
  say(fmt::format("{} {}{} in {} records; topics: {}; problems: {}", verb,
                  had_some ? format_size(totals.copied_bytes) + " of " : "",
                  format_size(totals.bytes), totals.records, totals.topics, totals.problems));
  return totals.problems == 0 ? 0 : 1;
}

// Someone who pipes the list of problems into head must still get the status.
int unless_output_closes(const std::function<int()>& run) {
  try {
    return run();
  } catch (const OutputClosed&) {
    return 1;
  }
}

}  // namespace

void define_maintenance(Command program) {
  const auto source = std::make_shared<std::string>();
  const auto destination = std::make_shared<std::string>();
  const auto define = [&](StoreCommand which, bool copies, const std::function<int()>& run) {
    const std::string name = which.name;
    Command command =
        program.command(name, which.summary,
                        "runnel " + name + (copies ? " runnel-data new-data" : " runnel-data"));
    command.operand("DIR", *source, "The data directory");
    if (copies)
      command.operand("NEW_DIR", *destination,
                      name == "backup"
                          ? "A directory that is missing or empty, or an earlier backup to add to"
                          : "A directory that is missing or empty");
    command.runs([run] { return unless_output_closes(run); });
    return command;
  };
  define(verify_command, false, [source] {
    return scan("checked",
                [&](const ScanCallbacks& callbacks) { return verify_store(*source, callbacks); });
  });
  const auto without_cold = std::make_shared<bool>();
  define(backup_command, true,
         [source, destination, without_cold] {
           return scan("copied", [&](const ScanCallbacks& callbacks) {
             return back_up_store(*source, *destination, callbacks,
                                  *without_cold ? ColdRecords::left_out : ColdRecords::copied);
           });
         })
      .flag("--without-cold", *without_cold,
            "Leave out what is in the cold store, and only name its objects");
  const auto catalog = std::make_shared<std::string>();
  define(salvage_command, true,
         [source, destination, catalog] {
           salvage(*source, *destination, *catalog);
           return 0;
         })
      .option("--catalog", "DIR", *catalog, parse_text,
              "For the new catalog, if NEW_DIR is not on a local disk");
}

}  // namespace runnel::tools
