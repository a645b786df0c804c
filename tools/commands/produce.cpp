#include <runnel/admin.h>
#include <runnel/producer.h>

#include <boost/json/parse.hpp>

#include "stream/protocol/messages.h"
#include "tools/cli/line_reader.h"
#include "tools/cli/output.h"
#include "tools/cli/progress.h"
#include "tools/cli/values.h"
#include "tools/commands/following.h"

namespace runnel::tools {
namespace {

struct ProduceArguments {
  std::string topic;
  std::vector<std::string> files;
  WriterOptions writer;
  LineFormat format;
  Partitioner partitioner;
  bool print_acks = false;
  bool follow = false;
  bool skip_bad_lines = false;
  std::string source;
};

Partitioner parse_partitioner(const std::string& text) {
  if (text == "murmur2") return murmur2_partition;
  if (text == "java-hashcode") return java_hashcode_partition;
  throw make_error(ErrorCode::invalid_argument, "{} is not murmur2 or java-hashcode", quote(text));
}

/// The writer, which for a copy into a new topic is opened only once a line has told of its shape.
class Destination {
 public:
  Destination(const Target& target, const ProduceArguments& arguments)
      : arguments_{arguments}, producer_{target.broker, target.client} {
    const LineFormat& format = arguments.format;
    const bool follows_the_source = format.json && format.keeps_partitions && !format.partition;
    if (!follows_the_source && format.partition.value_or(0) == 0) {
      writer();
      return;
    }
    try {
      // A topic that is made here would not have that partition.
      const TopicInfo topic = Admin{target.broker, target.client}.describe_topic(arguments.topic);
      check_partition(topic.name, format.partition.value_or(0), topic.partitions.size());
    } catch (const Error& error) {
      if (follows_the_source && error.code() == ErrorCode::unknown_topic) return;
      throw;
    }
    writer_ = producer_.open_topic(arguments.topic, arguments.writer);
  }

  StreamWriter& writer(std::optional<std::uint32_t> partitions = {}) {
    if (writer_) return *writer_;
    WriterOptions options = arguments_.writer;
    options.partitions = partitions;
    return writer_.emplace(producer_.use_topic(arguments_.topic, options));
  }

  [[nodiscard]] std::uint64_t committed_records() const {
    return writer_ ? writer_->committed_records() : 0;
  }

 private:
  const ProduceArguments& arguments_;
  Producer producer_;
  std::optional<StreamWriter> writer_;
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
  Production(const ProduceArguments& arguments, Destination& destination, std::uint64_t total_bytes)
      : arguments_{arguments},
        destination_{destination},
        total_bytes_{total_bytes},
        progress_{"wrote", !arguments.print_acks &&
                               (arguments.files[0] != "-" || ::isatty(STDIN_FILENO) == 0)} {}

  /// Returns what was wrong with the input. A failure of the writer is thrown.
  Result<> send_all() {
    for (const std::string& path : arguments_.files) {
      if (Result<> sent = send(path); !sent) return sent;
    }
    return {};
  }

 private:
  Result<> send(const std::string& path) {
    // JSON takes six characters for some bytes.
    LineReader lines{path, max_record_bytes * (arguments_.format.json ? 6 : 1)};
    try {
      for (bool more = true; more;) {
        more = lines.read_some([&](std::string_view line) { gather(line, lines); });
        write_gathered();
        // Also at the end, which the same interrupt may have caused.
        if (interrupted()) throw Error{ErrorCode::invalid_argument, "interrupted"};
        progress_.update(records_, bytes_, total_bytes_);
      }
      return {};
    } catch (const Error& error) {
      if (error.code() != ErrorCode::record_too_large &&
          error.code() != ErrorCode::invalid_argument && error.code() != ErrorCode::out_of_range)
        throw;
      write_gathered();
      return tl::unexpected{make_error(error.code(), "{}: {}", lines.place(), error.what())};
    }
  }

  void gather(std::string_view line, const LineReader& source) {
    bytes_ += line.size() + 1;
    if (arguments_.format.is_text() && source.at_first_line())
      check_text_file(line, source.found_no_newline());
    const std::optional<Record> record = parser_.parse(line);
    if (!record) return;
    const TopicInfo& topic = destination_.writer(parser_.source_partitions()).topic();
    parser_.check_fit(*record, topic);
    // One that may be refused must fail while it is the current line.
    const bool is_doubtful =
        record->value.size() + format::metadata_size(*record) > max_record_bytes ||
        (!record->key && topic.compact);
    gathered_.push_back(*record);
    ++records_;
    if (gathered_.size() == 256 || is_doubtful) write_gathered();
  }

  void write_gathered() try {
    const std::vector<Record> records = std::exchange(gathered_, {});
    gathered_.reserve(records.capacity());
    if (!records.empty()) destination_.writer().write_records(records);
    parser_.clear();
  } catch (const PartialWrite& partial) {
    throw Error{partial.cause()};
  }

  const ProduceArguments& arguments_;
  Destination& destination_;
  std::uint64_t total_bytes_;
  Progress progress_;
  std::vector<Record> gathered_;
  LineParser parser_{arguments_.format};
  std::uint64_t records_ = 0;
  std::uint64_t bytes_ = 0;
};

void check_options(ProduceArguments& arguments) {
  const auto refuse_if = [](bool is_wrong, const char* why) {
    if (is_wrong) throw Error{ErrorCode::invalid_argument, why};
  };
  LineFormat& format = arguments.format;
  refuse_if(format.json && !format.key_separator.empty(),
            "--json cannot be given with --key-separator");
  refuse_if(format.record.key && !format.key_separator.empty(),
            "--key cannot be given with --key-separator");
  refuse_if(!arguments.source.empty() && !arguments.follow, "--source needs --follow");
  refuse_if(arguments.skip_bad_lines && !arguments.follow, "--skip-bad-lines needs --follow");
  refuse_if(
      arguments.follow && (arguments.files.empty() || std::ranges::count(arguments.files, "-") > 0),
      "--follow needs files, and cannot keep its place in standard input");
  refuse_if(arguments.follow && arguments.writer.excludes_others(),
            "--follow cannot be given with --exclusive or --take-over");
  if (arguments.print_acks) arguments.writer.on_commit = print_ack;
  if (!arguments.partitioner) return;
  refuse_if((!format.is_text() && !format.record.key) || format.partition,
            "--partitioner needs --key, --key-separator or --json, and excludes --partition");
  arguments.writer.partitioner = arguments.partitioner;
  format.keeps_partitions = false;
}

int produce(const Target& target, ProduceArguments& arguments) {
  check_options(arguments);
  if (arguments.follow)
    return follow_files(
        target,
        {arguments.topic, arguments.files, arguments.source, arguments.writer,
         arguments.skip_bad_lines ? follow::BadLines::skip : follow::BadLines::stop},
        arguments.format);
  if (arguments.files.empty()) arguments.files = {"-"};
  // A mistyped name must not leave the files before it in the topic.
  std::uint64_t total_bytes = 0;
  for (const std::string& path : arguments.files) total_bytes += LineReader::probe(path);

  Destination destination{target, arguments};
  catch_interrupts();
  try {
    const Result<> sent = Production{arguments, destination, total_bytes}.send_all();
    destination.writer().close();
    if (sent) return 0;
    say(fmt::format("{}; records committed before it: {}", sent.error().what(),
                    destination.committed_records()));
  } catch (const Error& error) {
    say(fmt::format("{}; records known to be committed: {}", error.what(),
                    destination.committed_records()));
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
  command.option("--key-separator", "TEXT", arguments->format.key_separator, parse_text,
                 "What comes before its first use in a line is the key");
  command.flag("--json", arguments->format.json,
               "Each line is a record as 'consume --json' prints it");
  arguments->format.record.add_to(command);
  command.flag("--follow", arguments->follow,
               "Follow files, directories or quoted patterns, from where the last run ended");
  command.option("--source", "NAME", arguments->source, parse_text,
                 "With --follow: whose place in the files that is (default: this host's name)");
  command.flag("--skip-bad-lines", arguments->skip_bad_lines,
               "With --follow: report a line that cannot be read, and go on behind it");
  command.option("--partitioner", "NAME", arguments->partitioner, parse_partitioner,
                 "murmur2 (default, as Kafka) or java-hashcode");
  command.option("--partition", "N", arguments->format.partition, parse_index,
                 "Write only to this partition");
  command.option("--flush-bytes", "SIZE", arguments->writer.flush_bytes, parse_size,
                 "Commit after this much (default: 1MiB)");
  command.option("--flush-interval", "TIME", arguments->writer.flush_interval, parse_duration,
                 "or after this long (default: 10ms)");
  command.flag("--exclusive", arguments->writer.exclusive,
               "Be the topic's only writer, or fail if it has another");
  command.flag("--take-over", arguments->writer.take_over,
               "The same, but fence the others: they commit nothing more");
  command.flag("--print-acks", arguments->print_acks,
               "Print the count of committed records as it grows");
  target.add_options(command);
  command.runs([&target, arguments] { return produce(target, *arguments); });
}

}  // namespace runnel::tools
