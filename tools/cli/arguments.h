#pragma once

#include <functional>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace runnel::tools {

/// A program or one of its commands. It keeps CLI11, which is slow to compile, in one file.
/// An option whose kind, or an operand whose name, ends in FILE or DIR is a path, and takes no URL.
class Command {
 public:
  /// Throws invalid_argument if the text makes no sense.
  using Reader = std::function<void(const std::string&)>;

  explicit Command(CLI::App& app) : app_{&app} {}

  Command command(const std::string& name, const std::string& summary,
                  const std::string& example = "");
  /// Lists a command of another program. `become` is called as soon as its name is seen.
  void hand_over(const std::string& name, const std::string& summary,
                 const std::function<void()>& become);
  /// Adds --config, a file of "name = value" lines for the options that the command line lacks.
  void take_config_file();
  /// `run` returns the exit status. It outlives the options, so it must own what they fill in.
  void runs(std::function<int()> run);

  void flag(const std::string& name, bool& target, const std::string& help);
  void option(const std::string& name, const std::string& kind, const Reader& read,
              const std::string& help);
  /// One that may be given several times.
  void repeated_option(const std::string& name, const std::string& kind, const Reader& read,
                       const std::string& help);
  void operand(const std::string& name, std::string& target, const std::string& help);
  void operands(const std::string& name, std::vector<std::string>& target, bool required,
                const std::string& help);

  template <class Target, class Parse>
  void option(const std::string& name, const std::string& kind, Target& target, Parse parse,
              const std::string& help) {
    option(name, kind, [&target, parse](const std::string& text) { target = parse(text); }, help);
  }

 private:
  CLI::App* app_;
};

/// For an option whose text is its value. An empty one is most likely an unset shell variable.
std::string parse_text(const std::string& text);

/// Parses the command line and runs the command that `define` set up for it. A failure becomes one
/// line on standard error. Returns 0, 1 for a failure, or 2 for wrong usage.
int run_program(const std::string& name, const std::string& summary, int argc, char** argv,
                const std::function<void(Command)>& define);

}  // namespace runnel::tools
