#include "tools/cli/arguments.h"

#include <malloc.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>

#include "stream/base/errors.h"
#include "stream/base/small_files.h"
#include "tools/cli/config_file.h"
#include "tools/cli/output.h"

namespace runnel::tools {
namespace {

constexpr int wrong_usage = 2;

// CLI11 runs callbacks while it parses, but nothing may run until the whole line is known to be
// good.
std::function<int()>& chosen_command() {
  static std::function<int()> command;
  return command;
}

// CLI11 reads the operand "[a,b]" as a list of two. A NUL, which no argument can hold, hides the
// closing bracket from it.
std::string shield(const std::string& word) { return word.ends_with(']') ? word + '\0' : word; }
std::string unshield(const std::string& word) { return word.substr(0, word.find('\0')); }

// CLI11's own reader cuts values at spaces and commas, and takes a byte-order mark for text.
class ConfigFile final : public CLI::ConfigINI {
 public:
  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    const std::string text{std::istreambuf_iterator<char>{input}, {}};
    std::vector<CLI::ConfigItem> found;
    for (const auto& [name, value] : parse_config(text)) {
      if (app->get_option_no_throw("--" + name) == nullptr)
        throw CLI::ConfigError{
            fmt::format("the config file has {}, which is not an option", quote(name))};
      found.push_back({{}, name, {value}});
    }
    return found;
  }

  const CLI::App* app = nullptr;
};

/// `kind` is what the help shows in the value's place.
std::string checked(std::string_view name, std::string_view kind, const std::string& word) {
  std::string text = unshield(word);
  if (kind.ends_with("FILE") || kind.ends_with("DIR")) refuse_url(name, text);
  return text;
}

// What follows = could be a token, and so could a long word in hexadecimal.
std::string stray_word(const std::string& word) {
  constexpr std::size_t shortest_token = 32;
  if (word.size() >= shortest_token &&
      word.find_first_not_of("0123456789abcdef") == std::string::npos)
    return "a token";
  const std::string safe = hide_secrets(word);
  return quote(safe.substr(0, safe.find('=')));
}

Command::Reader naming_failures(const std::string& name, const std::string& kind,
                                const Command::Reader& read) {
  return [name, kind, read](const std::string& word) {
    try {
      read(checked("it", kind, word));
    } catch (const Error& error) {
      throw CLI::ValidationError{name, error.what()};
    }
  };
}

const CLI::App& innermost(const CLI::App& app) {
  const auto chosen = app.get_subcommands();
  return chosen.empty() ? app : innermost(*chosen.front());
}

std::string full_name(const CLI::App& app) {
  return app.get_parent() == nullptr ? app.get_name()
                                     : full_name(*app.get_parent()) + " " + app.get_name();
}

/// Returns the exit status if no command is to run.
std::optional<int> choose_command(const std::string& name, const std::string& summary,
                                  std::vector<std::string> words,
                                  const std::function<void(Command)>& define) {
  CLI::App app{summary, name};
  try {
    app.set_version_flag("--version", name + " " RUNNEL_VERSION);
    define(Command{app});
    std::ranges::transform(words, words.begin(), shield);
    std::ranges::reverse(words);
    app.parse(words);
    if (!chosen_command()) throw CLI::RequiredError{"A command"};
    return std::nullopt;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ExtrasError&) {
    const std::string name_so_far = full_name(innermost(app));
    say(fmt::format("'{}' does not take {} (see '{} --help')", name_so_far,
                    stray_word(unshield(app.remaining(true).at(0))), name_so_far));
    return wrong_usage;
  } catch (const CLI::ParseError& error) {
    say(fmt::format("{} (see '{} --help')", escape(hide_secrets(error.what())),
                    full_name(innermost(app))));
    return wrong_usage;
  }
}

}  // namespace

Command Command::command(const std::string& name, const std::string& summary,
                         const std::string& example) {
  app_->require_subcommand(0, 1);
  CLI::App& child = *app_->add_subcommand(name, summary);
  child.fallthrough();
  child.footer(example.empty() ? "" : "Example:\n  " + example);
  return Command{child};
}

void Command::hand_over(const std::string& name, const std::string& summary,
                        const std::function<void()>& become) {
  app_->add_subcommand(name, summary)->preparse_callback([become](std::size_t) { become(); });
}

void Command::take_config_file() {
  const auto reader = std::make_shared<ConfigFile>();
  reader->app = app_;
  app_->config_formatter(reader);
  app_->set_config("--config", "", "A file with a line 'name = value' for each option")
      ->each([](const std::string& word) { refuse_url("--config", word); })
      ->type_name("FILE");
}

void Command::runs(std::function<int()> run) {
  app_->callback([run = std::move(run)] { chosen_command() = run; });
}

void Command::flag(const std::string& name, bool& target, const std::string& help) {
  app_->add_flag(name, target, help);
}

void Command::option(const std::string& name, const std::string& kind, const Reader& read,
                     const std::string& help) {
  app_->add_option_function<std::string>(name, naming_failures(name, kind, read), help)
      ->type_name(kind);
}

void Command::repeated_option(const std::string& name, const std::string& kind, const Reader& read,
                              const std::string& help) {
  app_->add_option_function<std::string>(name, naming_failures(name, kind, read), help)
      ->type_name(kind)
      ->trigger_on_parse();
}

void Command::operand(const std::string& name, std::string& target, const std::string& help) {
  const auto check = [name](const std::string& word) { return checked(name, name, word); };
  app_->add_option(name, target, help)->transform(check)->required()->type_name("");
}

void Command::operands(const std::string& name, std::vector<std::string>& target, bool required,
                       const std::string& help) {
  const auto take = [name, &target](const std::vector<std::string>& words) {
    for (const std::string& word : words) target.push_back(checked(name, name, word));
  };
  app_->add_option_function<std::vector<std::string>>(name, take, help)
      ->required(required)
      ->type_name("");
}

std::string parse_text(const std::string& text) {
  if (text.empty()) throw Error{ErrorCode::invalid_argument, "it must not be empty"};
  return text;
}

int run_program(const std::string& name, const std::string& summary, int argc, char** argv,
                const std::function<void(Command)>& define) {
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  try {
    if (const auto status = choose_command(name, summary, {argv + 1, argv + argc}, define))
      return *status;
    // The options of all commands took more memory than a slow writer does.
    ::malloc_trim(0);
    return chosen_command()();
  } catch (const OutputClosed&) {
    return EXIT_SUCCESS;
  } catch (const Error& error) {
    say(error.what());
    const bool usage =
        error.code() == ErrorCode::invalid_argument || error.code() == ErrorCode::invalid_name;
    return usage ? wrong_usage : EXIT_FAILURE;
  } catch (const std::exception& error) {
    say(escape(error.what()));
    return EXIT_FAILURE;
  }
}

}  // namespace runnel::tools
