#include <poll.h>
#include <runnel/consumer.h>
#include <unistd.h>

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <limits>

#include "tools/commands.h"
#include "tools/output.h"
#include "tools/progress.h"
#include "tools/values.h"

namespace runnel::tools {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds ack_interval{100};

struct ConsumeArguments {
  std::vector<std::string> topics;
  ReaderOptions reader;
  std::uint64_t count = std::numeric_limits<std::uint64_t>::max();
  bool follow = false;
  bool json = false;
};

std::string to_json(const RecordView& record) {
  boost::json::object object{{"topic", record.topic},
                             {"partition", record.partition},
                             {"offset", record.offset},
                             {"timestamp", format_time(record.timestamp)},
                             {"id", record.id().to_string()}};
  if (record.key) {
    set_bytes(object, "key", *record.key);
  } else {
    object["key"] = nullptr;
  }
  set_bytes(object, "value", record.value);
  boost::json::array& headers = object["headers"].emplace_array();
  for (const Header header : record.headers) {
    boost::json::object& entry = headers.emplace_back(boost::json::object{}).as_object();
    set_bytes(entry, "name", header.name);
    set_bytes(entry, "value", header.value);
  }
  return boost::json::serialize(object);
}

class Consumption {
 public:
  Consumption(const ConsumeArguments& arguments, StreamReader& reader)
      : arguments_{arguments}, reader_{reader} {}

  void run() {
    while (printed_ < arguments_.count && !interrupted()) {
      const Records records = next_records();
      if (!records.empty()) write_out(records);
      if (Clock::now() >= next_ack_) ack();
      if (records.empty() && reader_.ended()) break;
      if (records.empty()) wait();
    }
    ack();
  }

 private:
  Records next_records() {
    try {
      return reader_.poll(
          0ns, std::min<std::uint64_t>(arguments_.count - printed_, default_poll_records));
    } catch (const Error& error) {
      if (error.code() == ErrorCode::damaged) ack();
      throw;
    }
  }

  void write_out(const Records& records) {
    text_.clear();
    for (const RecordView& record : records) {
      arguments_.json ? text_.append(to_json(record)) : text_.append(record.value);
      text_ += '\n';
    }
    print(text_);
    unacked_ = !arguments_.reader.group.empty();
    printed_ += records.size();
    bytes_ += text_.size();
    progress_.update(printed_, bytes_);
  }

  void ack() {
    next_ack_ = Clock::now() + ack_interval;
    try {
      unacked_ = false;
      // Also with nothing printed, since a gap moves the position too.
      if (!arguments_.reader.group.empty()) reader_.ack();
    } catch (const Error& error) {
      // The library has said so, and the reader is back in the group.
      if (error.code() != ErrorCode::evicted) throw;
    }
  }

  // Also watches standard output, so that `--follow | head` ends without waiting for a record.
  void wait() {
    std::array<pollfd, 2> watched{{{reader_.descriptor(), POLLIN, 0}, {STDOUT_FILENO, 0, 0}}};
    ::poll(watched.data(), watched.size(),
           unacked_ ? static_cast<int>(ack_interval.count()) : 1000);
    if (watched[1].revents != 0) throw OutputClosed{};
  }

  const ConsumeArguments& arguments_;
  StreamReader& reader_;
  Progress progress_{"read", ::isatty(STDOUT_FILENO) == 0};
  std::string text_;
  std::uint64_t printed_ = 0;
  std::uint64_t bytes_ = 0;
  bool unacked_ = false;
  Clock::time_point next_ack_ = Clock::now() + ack_interval;
};

int consume(const Target& target, const ConsumeArguments& arguments) {
  ReaderOptions options = arguments.reader;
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
  Consumption{arguments, reader}.run();
  reader.close();
  // Without --follow, an interrupted run has not printed what it was asked for.
  return skipped_damage || (interrupted() && !arguments.follow) ? 1 : 0;
}

}  // namespace

void define_consume(Command program, Target& target) {
  const auto arguments = std::make_shared<ConsumeArguments>();
  Command command = program.command("consume", "Print each record on a line",
                                    "runnel consume logs --group billing --follow");
  command.operands("TOPIC", arguments->topics, true, "The topics");
  command.option("--group", "NAME", arguments->reader.group, parse_text,
                 "Carry on from this group's position, and store it");
  command.option(
      "--from", "PLACE", arguments->reader.from, parse_from,
      "start (default), end, an offset or a time; a group's stored position comes first");
  command.option(
      "--partition", "N",
      [arguments](const std::string& text) { arguments->reader.partitions = {parse_index(text)}; },
      "Read only this partition");
  command.option("--count", "N", arguments->count, parse_count, "Stop after this many records");
  command.flag("--follow", arguments->follow, "Wait for new records");
  command.flag("--skip-damage", arguments->reader.skip_damage,
               "Name damaged batches and go on, where it would stop");
  command.flag("--json", arguments->json, "Print each record as a JSON object");
  target.add_options(command);
  command.runs([&target, arguments] { return consume(target, *arguments); });
}

}  // namespace runnel::tools
