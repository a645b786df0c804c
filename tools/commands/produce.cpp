#include <runnel/admin.h>
#include <runnel/producer.h>

#include <boost/json/parse.hpp>

#include "json_forms/draft.h"
#include "stream/base/text.h"
#include "stream/protocol/messages.h"
#include "tools/cli/line_reader.h"
#include "tools/cli/output.h"
#include "tools/cli/progress.h"
#include "tools/cli/values.h"
#include "tools/commands/commands.h"

namespace runnel::tools {
namespace {

struct ProduceArguments {
  std::string topic;
  std::vector<std::string> files;
  WriterOptions writer;
  std::string key_separator;
  std::optional<std::uint32_t> partition;
  Partitioner partitioner;
  bool print_acks = false;
  bool json = false;
};

Partitioner parse_partitioner(const std::string& text) {
  if (text == "murmur2") return murmur2_partition;
  if (text == "java-hashcode") return java_hashcode_partition;
  throw make_error(ErrorCode::invalid_argument, "{} is not murmur2 or java-hashcode", quote(text));
}

// Either kind of file would be stored with the wrong keys, and no error.
void check_text_file(std::string_view first_line, const LineReader& source) {
  if (has_utf16_mark(first_line))
    throw Error{ErrorCode::invalid_argument, "the file is in UTF-16: save it as UTF-8"};
  if (source.found_no_newline() && first_line.find('\r') < first_line.size() - 1)
    throw Error{ErrorCode::invalid_argument, "its lines end in CR alone: save it with LF or CRLF"};
}

// Keyed lines are text, so what an editor has added to them is no part of a record.
std::optional<Record> split_key(std::string_view line, std::string_view separator) {
  line = without_byte_order_mark(line);
  if (line.ends_with('\r')) line.remove_suffix(1);
  const std::size_t end = line.find(separator);
  if (end == std::string_view::npos) {
    if (line.find_first_not_of(" \t") == std::string_view::npos) return std::nullopt;
    throw make_error(ErrorCode::invalid_argument, "it has no key separator {}", quote(separator));
  }
  return Record{.key = line.substr(0, end), .value = line.substr(end + separator.size())};
}

/// Returns whether the line has a record.
bool parse_json_line(std::string_view line, json_forms::Draft& draft) {
  line = without_byte_order_mark(line);
  if (line.find_first_not_of(" \t\r") == std::string_view::npos) return false;
  boost::system::error_code error;
  boost::json::value value = boost::json::parse(line, error);
  if (error)
    throw make_error(ErrorCode::invalid_argument, "it is not JSON in UTF-8: {}", error.message());
  if (!value.is_object()) throw Error{ErrorCode::invalid_argument, "it is not a JSON object"};
  boost::json::object& fields = value.get_object();
  // What `consume --json` says of a record's place does not hold in another topic.
  if (fields.contains("offset")) {
    for (const char* name : {"topic", "partition", "offset", "id"}) fields.erase(name);
  }
  constexpr std::array<std::string_view, 7> known{
      "value", "value_base64", "key", "key_base64", "headers", "timestamp", "partition"};
  for (const auto& field : fields) {
    if (std::ranges::count(known, std::string_view{field.key()}) == 0)
      throw make_error(ErrorCode::invalid_argument, "{} is not a field of a record",
                       quote(field.key()));
  }
  draft.add(fields);
  return true;
}

StreamWriter open_writer(const Target& target, const ProduceArguments& arguments) {
  Producer producer{target.broker, target.client};
  if (arguments.partition.value_or(0) == 0)
    return producer.use_topic(arguments.topic, arguments.writer);
  // A topic that is made here would not have that partition.
  const TopicInfo topic = Admin{target.broker, target.client}.describe_topic(arguments.topic);
  check_partition(topic.name, *arguments.partition, topic.partitions.size());
  return producer.open_topic(arguments.topic, arguments.writer);
}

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
  MaybeError send_all() {
    for (const std::string& path : arguments_.files) {
      if (MaybeError problem = send(path)) return problem;
    }
    return std::nullopt;
  }

 private:
  MaybeError send(const std::string& path) {
    LineReader lines{path};
    try {
      for (bool more = true; more;) {
        more = lines.read_some([&](std::string_view line) { gather(line, lines); });
        write_gathered();
        // Also at the end, which the same interrupt may have caused.
        if (interrupted()) throw Error{ErrorCode::invalid_argument, "interrupted"};
        progress_.update(records_, bytes_, total_bytes_);
      }
      return std::nullopt;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::record_too_large &&
          error.code() != ErrorCode::invalid_argument && error.code() != ErrorCode::out_of_range)
        throw;
      write_gathered();
      return make_error(error.code(), "{}: {}", lines.place(), error.what());
    }
  }

  void gather(std::string_view line, const LineReader& source) {
    bytes_ += line.size() + 1;
    std::optional<Record> record = parse(line, source);
    if (!record) return;
    if (arguments_.partition) record->partition = arguments_.partition;
    // One that may be refused must fail while it is the current line.
    const bool is_doubtful = line.size() > max_record_bytes ||
                             (!record->key && writer_.topic().compact) ||
                             record->partition.value_or(0) >= writer_.topic().partitions.size();
    gathered_.push_back(*record);
    ++records_;
    if (gathered_.size() == 256 || is_doubtful) write_gathered();
  }

  std::optional<Record> parse(std::string_view line, const LineReader& source) {
    if (!arguments_.json && arguments_.key_separator.empty()) return Record{.value = line};
    if (source.at_first_line()) check_text_file(line, source);
    if (!arguments_.json) return split_key(line, arguments_.key_separator);
    return parse_json_line(line, draft_) ? std::optional{draft_.records.back()} : std::nullopt;
  }

  void write_gathered() try {
    const std::vector<Record> records = std::exchange(gathered_, {});
    const json_forms::Draft parsed = std::exchange(draft_, {});
    gathered_.reserve(records.capacity());
    writer_.write_records(records);
  } catch (const PartialWrite& partial) {
    throw Error{partial.cause()};
  }

  const ProduceArguments& arguments_;
  StreamWriter& writer_;
  std::uint64_t total_bytes_;
  Progress progress_;
  std::vector<Record> gathered_;
  json_forms::Draft draft_;
  std::uint64_t records_ = 0;
  std::uint64_t bytes_ = 0;
};

int produce(const Target& target, ProduceArguments arguments) {
  if (arguments.json && !arguments.key_separator.empty())
    throw Error{ErrorCode::invalid_argument, "--json cannot be given with --key-separator"};
  if (arguments.partitioner) {
    if ((arguments.key_separator.empty() && !arguments.json) || arguments.partition) {
      throw Error{ErrorCode::invalid_argument,
                  "--partitioner needs --key-separator or --json, and excludes --partition"};
    }
    arguments.writer.partitioner = arguments.partitioner;
  }
  if (arguments.files.empty()) arguments.files = {"-"};
  // A mistyped name must not leave the files before it in the topic.
  std::uint64_t total_bytes = 0;
  for (const std::string& path : arguments.files) total_bytes += LineReader::probe(path);
  if (arguments.print_acks) arguments.writer.on_commit = print_ack;

  StreamWriter writer = open_writer(target, arguments);
  catch_interrupts();
  try {
    const MaybeError problem = Production{arguments, writer, total_bytes}.send_all();
    writer.close();
    if (!problem) return 0;
    say(fmt::format("{}; records committed before it: {}", problem->what(),
                    writer.committed_records()));
  } catch (const Error& error) {
    say(fmt::format("{}; records known to be committed: {}", error.what(),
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
  command.option("--key-separator", "TEXT", arguments->key_separator, parse_text,
                 "What comes before its first use in a line is the key");
  command.flag("--json", arguments->json, "Each line is a record as 'consume --json' prints it");
  command.option("--partitioner", "NAME", arguments->partitioner, parse_partitioner,
                 "murmur2 (default, as Kafka) or java-hashcode");
  command.option("--partition", "N", arguments->partition, parse_index,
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
