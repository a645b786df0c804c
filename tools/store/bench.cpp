#include <fmt/core.h>
#include <runnel/error.h>

#include <boost/json/value.hpp>

#include "bench/host.h"
#include "bench/workload.h"
#include "tools/cli/line_reader.h"
#include "tools/cli/output.h"
#include "tools/cli/progress.h"
#include "tools/cli/store_commands.h"
#include "tools/cli/values.h"
#include "tools/store/commands.h"

namespace runnel::tools {
namespace {

using bench::Measurement;
using bench::Workload;

/// The same facts as a table and as JSON.
struct Report {
  std::vector<std::vector<std::string>> rows;
  boost::json::object object;
};

Report describe_run(const Workload& workload, const Measurement& result) {
  const bench::Host host = bench::describe_host(workload.parent_directory);
  const double rate = static_cast<double>(result.records) / result.seconds;
  const auto bytes_per_second =
      static_cast<std::uint64_t>(rate * static_cast<double>(workload.record_bytes));
  return {
      {{"machine", fmt::format("{}, {} cores, {}; {}; {}", host.processor, host.cores,
                               format_size(host.memory_bytes), host.kernel, host.file_system)},
       {"workload",
        fmt::format(
            "{} records of {} bytes, {}{}; partitions {}, writers {}, threads {}, readers {}",
            result.records, workload.record_bytes, format_durability(workload.durability),
            workload.access == Access::direct ? "" : ", relayed", workload.partitions,
            workload.writers, workload.threads, workload.readers)},
       {"stored", fmt::format("{}, with compression {}", format_size(result.stored_bytes),
                              format_compression(workload.compression))},
       {workload.replay ? "cold replay" : "end to end",
        fmt::format("{:.0f} records/s, {}/s, in {:.2f} s", rate, format_size(bytes_per_second),
                    result.seconds)}},
      {{"machine",
        {{"processor", host.processor},
         {"cores", host.cores},
         {"memory_bytes", host.memory_bytes},
         {"kernel", host.kernel},
         {"file_system", host.file_system}}},
       {"workload",
        {{"record_bytes", workload.record_bytes},
         {"durability", format_durability(workload.durability)},
         {"access", workload.access == Access::direct ? "direct" : "relayed"},
         {"compression", format_compression(workload.compression)},
         {"partitions", workload.partitions},
         {"writers", workload.writers},
         {"threads", workload.threads},
         {"readers", workload.readers},
         {"commit_each", workload.commit_each},
         {"rate", workload.rate},
         {"exclusive", workload.exclusive},
         {"spin", workload.spin},
         {"replay", workload.replay}}},
       {"records", result.records},
       {"seconds", result.seconds},
       {"records_per_second", static_cast<std::uint64_t>(rate)},
       {"bytes_per_second", bytes_per_second},
       {"stored_bytes_per_second",
        static_cast<std::uint64_t>(static_cast<double>(result.stored_bytes) / result.seconds)}}};
}

void add_latency(Report& report, const bench::Latencies& latency) {
  std::string text;
  boost::json::object& object = report.object["latency_us"].emplace_object();
  for (std::size_t index = 0; index < latency.size(); ++index) {
    const std::string name = fmt::format("p{}", bench::latency_percentiles.at(index));
    object[name] = latency.at(index);
    text += fmt::format("{}{} {:.1f} µs", index == 0 ? "" : ", ", name, latency.at(index));
  }
  report.rows.push_back({"latency", text});
}

void add_usage(Report& report, const char* name, const bench::Usage& usage, double seconds) {
  const double cores = usage.cpu_seconds / seconds;
  report.object[name] = {{"cores", cores},
                         {"peak_memory_bytes", usage.peak_memory_bytes},
                         {"disk_read_bytes", usage.disk_read_bytes}};
  report.rows.push_back(
      {name,
       fmt::format("{:.0f}% of a core, {} of memory at most, {} read from disk", cores * 100,
                   format_size(usage.peak_memory_bytes), format_size(usage.disk_read_bytes))});
}

void add_processor_time(Report& report, const Measurement& result) {
  const double nanoseconds =
      (result.broker.cpu_seconds + result.writers.cpu_seconds + result.readers.cpu_seconds) * 1e9 /
      static_cast<double>(result.records);
  report.object["processor_ns_per_record"] = nanoseconds;
  report.rows.push_back({"all", fmt::format("{:.0f} ns of processor time a record", nanoseconds)});
}

void take_payload(Workload& workload, const std::string& path) {
  constexpr std::uint64_t most_bytes = 1_GiB;
  std::uint64_t bytes = 0;
  const auto take = [&](std::string_view line) {
    bytes += workload.lines.emplace_back(line).size();
    if (bytes + workload.lines.size() * sizeof(std::string) > most_bytes)
      throw Error{ErrorCode::invalid_argument, "a payload file may take at most 1 GiB of memory"};
  };
  for (LineReader reader{path}; reader.read_some(take);) {
  }
  if (bytes == 0) throw make_error(ErrorCode::invalid_argument, "{} has no text", quote(path));
  workload.record_bytes = (bytes + workload.lines.size() / 2) / workload.lines.size();
}

int run_bench(Workload workload, std::optional<std::uint64_t> records, bool json) {
  if (!records && workload.duration.count() == 0 && (workload.commit_each || workload.rate > 0))
    workload.duration = std::chrono::seconds{10};
  const bool timed = workload.duration.count() > 0;
  workload.records = records.value_or(
      timed ? INT64_MAX
            : 1 + (2'000'000'000 - 1) / std::max<std::uint64_t>(workload.record_bytes, 1));
  catch_interrupts();
  Progress progress{"checked"};
  const Measurement result = bench::measure(workload, [&](std::uint64_t checked) {
    if (interrupted()) throw Error{ErrorCode::closed, "interrupted"};
    progress.update(checked, checked * workload.record_bytes,
                    timed ? 0 : workload.records * workload.record_bytes);
  });
  progress.clear();

  Report report = describe_run(workload, result);
  if (workload.rate > 0) add_latency(report, result.latency);
  // In a replay, the others did their work before the clock started.
  if (!workload.replay) {
    add_usage(report, "broker", result.broker, result.seconds);
    add_usage(report, "writers", result.writers, result.seconds);
  }
  add_usage(report, "readers", result.readers, result.seconds);
  if (!workload.replay && !workload.spin) add_processor_time(report, result);
  if (json) {
    print_json(report.object);
  } else {
    print_table(report.rows);
  }
  return 0;
}

}  // namespace

void define_bench(Command program) {
  struct Arguments {
    Workload workload;
    std::optional<std::uint64_t> records;
    std::string payload;
    bool json = false;
  };
  const auto arguments = std::make_shared<Arguments>();
  Workload& workload = arguments->workload;
  Command command =
      program.command(bench_command.name, bench_command.summary, "runnel bench --record-size 1KiB");
  command.option("--data", "DIR", workload.parent_directory, parse_text,
                 "Where to make its temporary directory (default: here)");
  command.option("--record-size", "SIZE", workload.record_bytes, parse_size,
                 "The size of each value (default: 100)");
  command.option("--payload", "FILE", arguments->payload, parse_text,
                 "Write this file's lines, over and over");
  command.option("--compression", "CODEC", workload.compression, parse_compression,
                 "none (default), lz4 or zstd");
  command.option("--records", "N", arguments->records, parse_count,
                 "How many (default: 2 GB of them)");
  command.option("--duration", "TIME", workload.duration, parse_duration,
                 "Write for this long instead");
  command.option("--partitions", "N", workload.partitions, parse_index,
                 "With more than one, each record has an 8-byte key");
  command.option("--durability", "LEVEL", workload.durability, parse_durability,
                 "durable (default) or buffered");
  command.option("--access", "MODE", workload.access, parse_access, "direct (default) or relayed");
  command.flag("--as-user", workload.as_user,
               "The clients have a user's token, and so are relayed");
  command.option("--writers", "N", workload.writers, parse_index, "Writing processes");
  command.option("--threads", "N", workload.threads, parse_index,
                 "Threads that share each process's writer");
  command.option("--readers", "N", workload.readers, parse_index,
                 "Processes that each read everything");
  command.flag("--commit-each", workload.commit_each,
               "Wait for the commit of each record (for 10s by default)");
  command.option("--rate", "N", workload.rate, parse_count,
                 "Offer N records a second, and measure latency (for 10s by default)");
  command.flag("--exclusive", workload.exclusive, "The writer has the topic to itself");
  command.flag("--spin", workload.spin, "Readers spin, and do not sleep");
  command.flag("--replay", workload.replay, "Time only the reading, from a cold page cache");
  command.flag("--json", arguments->json, "Print JSON");
  command.runs([arguments] {
    if (arguments->workload.as_user) arguments->workload.access = Access::relayed;
    if (!arguments->payload.empty()) take_payload(arguments->workload, arguments->payload);
    return run_bench(std::move(arguments->workload), arguments->records, arguments->json);
  });
}

}  // namespace runnel::tools
