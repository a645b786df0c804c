#include <fmt/core.h>
#include <runnel/error.h>

#include <boost/json/value.hpp>

#include "bench/throughput.h"
#include "tools/commands.h"
#include "tools/output.h"
#include "tools/progress.h"
#include "tools/values.h"

namespace runnel::tools {
namespace {

void report(const bench::Workload& workload, const bench::Measurement& result, bool json) {
  const double rate = static_cast<double>(workload.records) / result.seconds;
  const auto bytes_per_second =
      static_cast<std::uint64_t>(rate * static_cast<double>(workload.record_bytes));
  boost::json::object object{{"records", workload.records},
                             {"record_bytes", workload.record_bytes},
                             {"partitions", workload.partitions},
                             {"durability", format_durability(workload.durability)},
                             {"seconds", result.seconds},
                             {"records_per_second", static_cast<std::uint64_t>(rate)},
                             {"bytes_per_second", bytes_per_second}};
  std::vector<std::vector<std::string>> rows{
      {"workload",
       fmt::format("{} records of {} bytes in {}, {}", workload.records, workload.record_bytes,
                   workload.partitions == 1
                       ? "1 partition"
                       : fmt::format("{} keyed partitions", workload.partitions),
                   format_durability(workload.durability))},
      {"end to end", fmt::format("{:.0f} records/s, {}/s, in {:.2f} s", rate,
                                 format_size(bytes_per_second), result.seconds)}};
  for (const auto& [name, usage] :
       {std::pair{"broker", result.broker}, {"writer", result.writer}, {"reader", result.reader}}) {
    const double cores = usage.cpu_seconds / result.seconds;
    object[name] = {{"cores", cores}, {"peak_memory_bytes", usage.peak_memory_bytes}};
    rows.push_back({name, fmt::format("{:.0f}% of a core, {} at most", cores * 100,
                                      format_size(usage.peak_memory_bytes))});
  }
  json ? print_json(object) : print_table(rows);
}

int run(bench::Workload workload, std::optional<std::uint64_t> records, bool json) {
  workload.records =
      records.value_or(2'000'000'000 / std::max<std::uint64_t>(workload.record_bytes, 20));
  catch_interrupts();
  std::optional<Progress> progress{"checked"};
  const bench::Measurement result = bench::measure_throughput(workload, [&](std::uint64_t checked) {
    if (interrupted()) throw Error{ErrorCode::closed, "interrupted"};
    progress->update(checked, checked * workload.record_bytes,
                     workload.records * workload.record_bytes);
  });
  progress.reset();
  report(workload, result, json);
  return 0;
}

}  // namespace

void define_bench(Command program) {
  struct Arguments {
    bench::Workload workload;
    std::optional<std::uint64_t> records;
    bool json = false;
  };
  const auto arguments = std::make_shared<Arguments>();
  bench::Workload& workload = arguments->workload;
  Command command = program.command("bench", "Measure a writer, a broker and a reader of its own",
                                    "runnel bench --record-size 1KiB");
  command.option("--data", "DIR", workload.parent_directory, parse_text,
                 "Where to make its temporary directory (default: here)");
  command.option("--record-size", "SIZE", workload.record_bytes, parse_size,
                 "The size of each value (default: 100)");
  command.option("--records", "N", arguments->records, parse_count,
                 "How many (default: 2 GB of them)");
  command.option("--partitions", "N", workload.partitions, parse_index,
                 "With more than one, each record has an 8-byte key");
  command.option("--durability", "LEVEL", workload.durability, parse_durability,
                 "durable (default) or buffered");
  command.flag("--json", arguments->json, "Print JSON");
  command.runs(
      [arguments] { return run(arguments->workload, arguments->records, arguments->json); });
}

}  // namespace runnel::tools
