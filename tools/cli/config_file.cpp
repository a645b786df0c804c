#include "tools/cli/config_file.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <boost/property_tree/ini_parser.hpp>

#include "stream/base/errors.h"
#include "stream/base/text.h"

namespace runnel::tools {
namespace {

Error bad_setting(std::string_view name, std::string_view problem) {
  return make_error(ErrorCode::invalid_argument, "in the config file, {} {}", quote(name), problem);
}

std::string option_name(const std::string& written) {
  std::string name = boost::to_lower_copy(written);
  std::ranges::replace(name, '_', '-');
  return name.starts_with("--") ? name.substr(2) : name;
}

bool is_comment_mark(char c) { return c == '#' || c == ';'; }

std::string inside_quotes(const std::string& name, const std::string& text) {
  const std::size_t end = text.find(text.front(), 1);
  if (end == std::string::npos) throw bad_setting(name, "has no closing quote");
  const std::size_t next = text.find_first_not_of(" \t", end + 1);
  if (next != std::string::npos && !is_comment_mark(text[next]))
    throw bad_setting(name, "has text after its closing quote");
  return text.substr(1, end - 1);
}

// A mark inside a word is part of the value, as in a shell.
std::string before_comment(const std::string& text) {
  const std::string spaced = ' ' + text;
  const auto comment = std::ranges::adjacent_find(spaced, [](char before, char mark) {
    return (before == ' ' || before == '\t') && is_comment_mark(mark);
  });
  return boost::trim_copy(std::string{spaced.begin(), comment});
}

std::string setting_value(const std::string& name, const std::string& text) {
  std::string value = text.starts_with('"') || text.starts_with('\'') ? inside_quotes(name, text)
                                                                      : before_comment(text);
  if (value.empty()) throw bad_setting(name, "needs a value");
  // These would become part of a path, and the broker would start on an empty store.
  if (value.starts_with('~')) throw bad_setting(name, "starts with ~: write the whole path");
  if (value.starts_with("“") || value.starts_with("‘"))
    throw bad_setting(name, "is in curly quotes: use straight ones");
  return value;
}

}  // namespace

std::map<std::string, std::string> parse_config(std::string_view text) {
  if (has_utf16_mark(text))
    throw Error{ErrorCode::invalid_argument, "the config file is in UTF-16: save it as UTF-8"};
  std::string plain =
      boost::replace_all_copy(std::string{without_byte_order_mark(text)}, "\r\n", "\n");
  std::ranges::replace(plain, '\r', '\n');
  std::istringstream lines{plain};
  boost::property_tree::ptree written;
  try {
    read_ini(lines, written);
  } catch (const boost::property_tree::ini_parser_error& error) {
    throw make_error(ErrorCode::invalid_argument, "line {} of the config file: {}", error.line(),
                     error.message());
  }
  std::map<std::string, std::string> settings;
  for (const auto& [name, setting] : written) {
    if (!setting.empty()) throw bad_setting(name, "starts a section, and there are none");
    if (!settings.emplace(option_name(name), setting_value(name, setting.data())).second)
      throw bad_setting(name, "is set twice");
  }
  return settings;
}

}  // namespace runnel::tools
