#include <limits>

#include "tools/cli/output.h"
#include "tools/cli/values.h"
#include "tools/commands/commands.h"
#include "tools/commands/consumption.h"

namespace runnel::tools {
namespace {

struct ConsumeArguments {
  std::vector<std::string> topics;
  ReaderOptions reader;
  std::uint64_t count = std::numeric_limits<std::uint64_t>::max();
  bool follow = false;
  bool json = false;
  bool event_time = false;
  bool mark = false;
};

ReaderOptions places_of(const ConsumeArguments& arguments) {
  ReaderOptions options = arguments.reader;
  if (options.to && arguments.follow)
    throw Error{ErrorCode::invalid_argument, "--to cannot be given with --follow"};
  if (!arguments.event_time) return options;
  if (options.from.kind != From::Kind::time && options.to.value_or(From{}).kind != From::Kind::time)
    throw Error{ErrorCode::invalid_argument, "--event-time needs a time in --from or --to"};
  options.from = as_event_time(options.from);
  if (options.to) options.to = as_event_time(*options.to);
  return options;
}

int consume(const Target& target, const ConsumeArguments& arguments) {
  ReaderOptions options = places_of(arguments);
  options.until = arguments.follow ? Until::never : Until::current_end;
  options.ack_mode = AckMode::manual;
  bool skipped_damage = false;
  options.on_gap = [&skipped_damage](const Gap& gap) {
    say(gap.message);
    skipped_damage = skipped_damage || gap.cause == Gap::Cause::damaged;
  };
  StreamReader reader =
      Consumer{target.broker, target.client}.open_topics(arguments.topics, options);
  catch_interrupts();
  Consumption consumption{reader,
                          arguments.json ? Consumption::Form::json : Consumption::Form::value,
                          !options.group.empty()};
  bool marks = arguments.mark;
  for (std::uint64_t left = arguments.count; left > 0 && !interrupted();) {
    const std::size_t printed = consumption.print_ready(left);
    left -= printed;
    if (marks && reader.has_caught_up()) {
      say("caught up");
      marks = false;
    }
    if (printed == 0 && reader.ended()) break;
    if (printed == 0) consumption.wait();
  }
  consumption.ack();
  reader.close();
  // Without --follow, an interrupted run has not printed what it was asked for.
  return skipped_damage || (interrupted() && !arguments.follow) ? 1 : 0;
}

}  // namespace

void define_consume(Command program, Target& target) {
  const auto arguments = std::make_shared<ConsumeArguments>();
  Command command = program.command("consume", "Print each record on a line",
                                    "runnel consume logs --group billing --follow");
  command.operands("TOPIC", arguments->topics, true,
                   "Topics, or patterns such as 'sensors/+/heat' and 'logs/*'");
  command.option("--group", "NAME", arguments->reader.group, parse_text,
                 "Carry on from this group's position, and store it");
  command.option(
      "--from", "PLACE", arguments->reader.from, parse_from,
      "start (default), end, an offset or a time; a group's stored position comes first");
  command.option("--to", "PLACE", arguments->reader.to, parse_from,
                 "Stop before this offset or time");
  command.flag("--event-time", arguments->event_time,
               "Times are the records' own, and only records between them are printed");
  command.option(
      "--partition", "N",
      [arguments](const std::string& text) { arguments->reader.partitions = {parse_index(text)}; },
      "Read only this partition");
  command.option("--count", "N", arguments->count, parse_count, "Stop after this many records");
  command.flag("--follow", arguments->follow, "Wait for new records");
  command.flag("--mark", arguments->mark,
               "Say 'caught up' on standard error at the end as it stood");
  command.flag("--skip-damage", arguments->reader.skip_damage,
               "Name damaged batches and go on, where it would stop");
  command.flag("--json", arguments->json, "Print each record as a JSON object");
  target.add_options(command);
  command.runs([&target, arguments] { return consume(target, *arguments); });
}

}  // namespace runnel::tools
