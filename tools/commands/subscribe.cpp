#include <iterator>
#include <sstream>

#include "stream/base/names.h"
#include "stream/base/text.h"
#include "tools/cli/line_reader.h"
#include "tools/cli/output.h"
#include "tools/cli/values.h"
#include "tools/commands/commands.h"
#include "tools/commands/consumption.h"

namespace runnel::tools {
namespace {

struct SubscribeArguments {
  ReaderOptions reader{.from = From::end(),
                       .ack_mode = AckMode::manual,
                       .on_gap = [](const Gap& gap) { say(gap.message); }};
  bool json = false;
};

class Terminal {
 public:
  Terminal(StreamReader& reader, Consumption::Form form)
      : reader_{reader}, consumption_{reader, form, true} {}

  int run() {
    for (const std::string& pattern : reader_.patterns()) say("still subscribed to " + pattern);
    while (!exiting_ && !interrupted()) {
      if (consumption_.print_ready(default_poll_records) == 0)
        consumption_.wait(input_open_ ? STDIN_FILENO : -1);
      read_commands();
    }
    consumption_.ack();
    reader_.close();
    return all_obeyed_ ? 0 : 1;
  }

 private:
  void read_commands() {
    pollfd input{STDIN_FILENO, POLLIN, 0};
    if (!input_open_ || ::poll(&input, 1, 0) <= 0) return;
    input_open_ = lines_.read_some([this](std::string_view line) {
      try {
        if (!exiting_) obey(without_byte_order_mark(line));
      } catch (const Error& error) {
        if (error.code() == ErrorCode::broker_unavailable) throw;
        say(error.what());
        all_obeyed_ = false;
      }
    });
    // A script's commands have ended, but it still wants the records.
    if (!input_open_ && ::isatty(STDIN_FILENO) == 1) exiting_ = true;
  }

  void obey(std::string_view line) {
    std::istringstream text{std::string{line}};
    const std::vector<std::string> words{std::istream_iterator<std::string>{text}, {}};
    if (words.empty()) return;
    if (words == std::vector<std::string>{"exit"}) {
      exiting_ = true;
    } else if (words.size() == 2 && words[0] == "subscribe") {
      reader_.subscribe(words[1]);
      say("subscribed to " + words[1]);
    } else if (words.size() == 2 && words[0] == "unsubscribe") {
      consumption_.ack();
      reader_.unsubscribe(words[1]);
      say("unsubscribed from " + words[1]);
    } else {
      throw make_error(ErrorCode::invalid_argument,
                       "{} is not 'subscribe PATTERN', 'unsubscribe PATTERN' or 'exit'",
                       quote(line));
    }
  }

  StreamReader& reader_;
  Consumption consumption_;
  LineReader lines_{"-"};
  bool input_open_ = true;
  bool exiting_ = false;
  bool all_obeyed_ = true;
};

}  // namespace

void define_subscribe(Command program, Target& target) {
  const auto arguments = std::make_shared<SubscribeArguments>();
  Command command = program.command("subscribe", "Follow patterns under an id that keeps its place",
                                    "echo 'subscribe sensors/*' | runnel subscribe dashboard");
  command.operand("ID", arguments->reader.subscriber,
                  "Then type 'subscribe PATTERN', 'unsubscribe PATTERN' or 'exit'");
  command.option("--from", "PLACE", arguments->reader.from, parse_from,
                 "Where a new pattern starts in topics that exist (default: end)");
  command.flag("--json", arguments->json, "Print each record as a JSON object");
  target.add_options(command);
  command.runs([&target, arguments] {
    check_name("subscriber", arguments->reader.subscriber);
    StreamReader reader = Consumer{target.broker, target.client}.open_topics({}, arguments->reader);
    catch_interrupts();
    return Terminal{reader,
                    arguments->json ? Consumption::Form::json : Consumption::Form::topic_and_value}
        .run();
  });
}

}  // namespace runnel::tools
