#include "tools/cli/config_file.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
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

// To leave such a character out could be as wrong as to keep it, and either might start the broker
// on an empty store. Inside quotes it is taken as meant, except at the ends.
void refuse_invisible(const std::string& name, std::string_view value, bool is_quoted) {
  const std::size_t start = value.find_first_not_of(' ');
  if (start == std::string_view::npos) throw bad_setting(name, "needs a value");
  value = value.substr(start, value.find_last_not_of(' ') + 1 - start);
  for (bool is_first = true; !value.empty(); is_first = false) {
    const std::optional<char32_t> character = take_code_point(value);
    if (is_quoted && !is_first && !value.empty()) continue;
    if (!character) throw bad_setting(name, "has a byte that is not UTF-8: save the file as UTF-8");
    if (*character != U' ' && is_invisible(*character)) {
      throw bad_setting(name, fmt::format("has the invisible character U+{:04X} in its value: type "
                                          "the line again",
                                          static_cast<std::uint32_t>(*character)));
    }
  }
}

std::string inside_quotes(const std::string& name, const std::string& text) {
  const std::size_t end = text.find(text.front(), 1);
  if (end == std::string::npos) throw bad_setting(name, "has no closing quote");
  const std::string_view rest = trim_invisible(std::string_view{text}.substr(end + 1));
  if (!rest.empty() && !is_comment_mark(rest.front()))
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

// These mean something in other programs' files, and here they would become part of a path.
void refuse_other_syntax(const std::string& name, const std::string& value) {
  const auto refuse = [&](std::string_view mark) {
    throw bad_setting(name,
                      fmt::format("has {} in its value, which has no meaning here: remove it, "
                                  "or put the value in quotes",
                                  quote(mark)));
  };
  for (const std::string_view mark : {"${", "$(", "/$", " //"}) {
    if (value.find(mark) != std::string::npos) refuse(mark);
  }
  for (const std::string_view mark : {">", "%", "`"}) {
    if (value.starts_with(mark)) refuse(mark);
  }
  for (const std::string_view mark : {";", ",", "\"", "”", "\\"}) {
    if (value.ends_with(mark)) refuse(mark);
  }
}

std::string setting_value(const std::string& name, const std::string& text) {
  const bool is_quoted = text.starts_with('"') || text.starts_with('\'');
  std::string value = is_quoted ? inside_quotes(name, text) : before_comment(text);
  refuse_invisible(name, value, is_quoted);
  // These would become part of a path, and the broker would start on an empty store.
  if (value.starts_with('~') || value.starts_with('$'))
    throw bad_setting(name, fmt::format("starts with {}: write the whole path", value[0]));
  if (text.starts_with('=')) throw bad_setting(name, "has a second =: remove it");
  for (const std::string_view mark : {"“", "”", "„", "‘", "’", "‚", "«", "»"}) {
    if (value.starts_with(mark)) throw bad_setting(name, "is in curly quotes: use straight ones");
  }
  if (!is_quoted) refuse_other_syntax(name, value);
  return value;
}

/// Removes a line from `text`. Any of Unicode's line ends counts, since an editor may show it as
/// one, and a setting behind it would otherwise be part of a comment.
std::string_view take_config_line(std::string_view& text) {
  constexpr std::u32string_view ends = U"\n\v\f\r\u0085\u2028\u2029";
  const char* const start = text.data();
  while (!text.empty()) {
    const char* const end = text.data();
    const char32_t character = take_code_point(text).value_or(U'?');
    if (character == U'\r' && text.starts_with('\n')) text.remove_prefix(1);
    if (ends.find(character) != std::u32string_view::npos) return {start, end};
  }
  return {start, text.data()};
}

/// With plain line ends, and nothing invisible around a name or ahead of a comment.
std::string plain_lines(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const std::string_view line = take_config_line(text);
    const std::size_t equals = std::min(line.find('='), line.size());
    plain.append(trim_invisible(line.substr(0, equals))).append(line.substr(equals)) += '\n';
  }
  return plain;
}

}  // namespace

std::map<std::string, std::string> parse_config(std::string_view text) {
  if (has_utf16_mark(text) || text.find('\0') < 2)
    throw Error{ErrorCode::invalid_argument, "the config file is in UTF-16: save it as UTF-8"};
  std::istringstream lines{plain_lines(text)};
  boost::property_tree::ptree written;
  try {
    read_ini(lines, written);
  } catch (const boost::property_tree::ini_parser_error& error) {
    throw make_error(ErrorCode::invalid_argument, "line {} of the config file: {}", error.line(),
                     error.message());
  }
  std::map<std::string, std::string> settings;
  for (const auto& [name, setting] : written) {
    // What came before an = in a URL could end in part of a password.
    if (name.find(":/") != std::string::npos)
      throw bad_setting(name.substr(0, name.find_first_of(" :")), "lacks the = before its value");
    if (!setting.empty()) throw bad_setting(name, "starts a section, and there are none");
    if (!settings.emplace(option_name(name), setting_value(name, setting.data())).second)
      throw bad_setting(name, "is set twice");
  }
  return settings;
}

}  // namespace runnel::tools
