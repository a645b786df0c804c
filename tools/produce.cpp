#include <runnel/producer.h>

#include "tools/commands.h"
#include "tools/line_reader.h"
#include "tools/output.h"
#include "tools/progress.h"
#include "tools/values.h"

namespace runnel::tools {
namespace {

struct ProduceArguments {
  std::string topic;
  std::vector<std::string> files;
  WriterOptions writer;
  bool print_acks = false;
};

void print_ack(std::uint64_t records) {
  try {
    print(std::to_string(records) + '\n');
  } catch (const std::exception&) {
    // Nobody reads the counts any more, which is no reason to stop producing.
    return;
  }
}

class Production {
 public:
  Production(const ProduceArguments& arguments, StreamWriter& writer, std::uint64_t total_bytes)
      : arguments_{arguments},
        writer_{writer},
        total_bytes_{total_bytes},
        progress_{"wrote", !arguments.print_acks &&
                               (arguments.files[0] != "-" || ::isatty(STDIN_FILENO) == 0)} {}

  /// Returns what was wrong with the input. A failure of the writer is thrown.
  Status send_all() {
    for (const std::string& path : arguments_.files) {
      if (Status problem = send(path)) return problem;
    }
    return std::nullopt;
  }

 private:
  Status send(const std::string& path) {
    LineReader lines{path};
    try {
      while (lines.read_some([this](std::string_view line) { write(line); })) {
        if (interrupted()) throw Error{ErrorCode::invalid_argument, "interrupted"};
        progress_.update(records_, bytes_, total_bytes_);
      }
      return std::nullopt;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::record_too_large &&
          error.code() != ErrorCode::invalid_argument)
        throw;
      return make_error(error.code(), "{}: {}", lines.place(), error.what());
    }
  }

  void write(std::string_view line) {
    writer_.write_record(line);
    ++records_;
    bytes_ += line.size() + 1;
  }

  const ProduceArguments& arguments_;
  StreamWriter& writer_;
  std::uint64_t total_bytes_;
  Progress progress_;
  std::uint64_t records_ = 0;
  std::uint64_t bytes_ = 0;
};

int produce(const Target& target, ProduceArguments arguments) {
  if (arguments.files.empty()) arguments.files = {"-"};
  // A mistyped name must not leave the files before it in the topic.
  std::uint64_t total_bytes = 0;
  for (const std::string& path : arguments.files) total_bytes += LineReader::probe(path);
  if (arguments.print_acks) arguments.writer.on_commit = print_ack;

  StreamWriter writer =
      Producer{target.broker, target.client}.create_topic(arguments.topic, arguments.writer);
  catch_interrupts();
  try {
    const Status problem = Production{arguments, writer, total_bytes}.send_all();
    writer.close();
    if (!problem) return 0;
    say(fmt::format("{}; the {} records before it are committed", problem->what(),
                    writer.committed_records()));
  } catch (const Error& error) {
    say(fmt::format("{}; at least the first {} records were committed", error.what(),
                    writer.committed_records()));
  }
  return 1;
}

}  // namespace

void define_produce(Command program, Target& target) {
  const auto arguments = std::make_shared<ProduceArguments>();
  Command command =
      program.command("produce", "Write each line as a record", "runnel produce logs app.log");
  command.operand("TOPIC", arguments->topic, "Created if it is missing");
  command.operands("FILE", arguments->files, false, "Files to read (default: standard input)");
  command.option("--flush-bytes", "SIZE", arguments->writer.flush_bytes, parse_size,
                 "Commit after this much (default: 1MiB)");
  command.option("--flush-interval", "TIME", arguments->writer.flush_interval, parse_duration,
                 "or after this long (default: 10ms)");
  command.flag("--print-acks", arguments->print_acks,
               "Print the count of committed records as it grows");
  target.add_options(command);
  command.runs([&target, arguments] { return produce(target, *arguments); });
}

}  // namespace runnel::tools
