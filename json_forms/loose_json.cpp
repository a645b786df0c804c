#include "json_forms/loose_json.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/locale/utf.hpp>
#include <vector>

#include "stream/base/text.h"

namespace runnel::json_forms {
namespace {

bool take_string(std::string_view& text) {
  if (!text.starts_with('"')) return false;
  for (std::size_t at = 1; at < text.size() && text[at] != '\n'; ++at) {
    if (text[at] == '\\') {
      ++at;
    } else if (text[at] == '"') {
      text.remove_prefix(at + 1);
      return true;
    }
  }
  return false;
}

bool is_loose_number(std::string_view word) {
  if (word.starts_with('-') || word.starts_with('+')) word.remove_prefix(1);
  if (word.empty()) return false;
  if (word[0] >= '0' && word[0] <= '9')
    return word.find_first_not_of("0123456789.eE+-") == std::string_view::npos;
  return boost::iequals(word, "nan") || boost::iequals(word, "inf") ||
         boost::iequals(word, "infinity");
}

bool take_scalar(std::string_view& text) {
  if (text.starts_with('"')) return take_string(text);
  const std::string_view word = text.substr(0, text.find_first_of(",]} \t\r\n[{\""));
  if (word != "true" && word != "false" && word != "null" && !is_loose_number(word)) return false;
  text.remove_prefix(word.size());
  return true;
}

/// It keeps its own stack, so that no depth can overflow the thread's.
class Skimmer {
 public:
  Skimmer(std::string_view& text, const MemberVisit& visit) : text_{text}, visit_{visit} {}

  bool run() {
    do {
      if (!descend()) return false;
      ascend();
    } while (!are_objects_.empty() && take_mark(text_, ','));
    return are_objects_.empty();
  }

 private:
  [[nodiscard]] bool is_in_own_member() const {
    return are_objects_.size() == 1 && are_objects_[0];
  }

  /// Up to the end of the next value that has none inside it.
  bool descend() {
    while (true) {
      if (!are_objects_.empty() && are_objects_.back() && !take_name()) return false;
      skip_space(text_);
      if (is_in_own_member()) value_start_ = text_.data();
      const bool is_object = take_mark(text_, '{');
      if (!is_object && !take_mark(text_, '[')) return take_scalar(text_);
      if (take_mark(text_, is_object ? '}' : ']')) return true;
      are_objects_.push_back(is_object);
    }
  }

  /// Out of all that end here.
  void ascend() {
    for (; !are_objects_.empty(); are_objects_.pop_back()) {
      if (is_in_own_member()) visit_(name_, {value_start_, text_.data()});
      if (!take_mark(text_, are_objects_.back() ? '}' : ']')) return;
    }
  }

  bool take_name() {
    skip_space(text_);
    const char* const start = text_.data();
    if (!take_string(text_)) return false;
    if (is_in_own_member()) name_ = {start, text_.data()};
    return take_mark(text_, ':');
  }

  std::string_view& text_;
  const MemberVisit& visit_;
  /// For each object or array that is open, outermost first.
  std::vector<bool> are_objects_;
  std::string_view name_;
  const char* value_start_ = nullptr;
};

/// The number in the \uXXXX that `text` starts with.
std::optional<char32_t> escaped_unit(std::string_view text) {
  std::uint16_t unit = 0;
  if (text.size() < 6 || !text.starts_with("\\u") ||
      std::from_chars(text.data() + 2, text.data() + 6, unit, 16).ptr != text.data() + 6)
    return std::nullopt;
  return unit;
}

/// Removes the escape that `text` starts with. One that JSON does not have stays as it is.
void take_escape(std::string_view& text, std::string& bytes) {
  constexpr std::string_view letters = "\"\\/bfnrt";
  constexpr std::string_view meanings = "\"\\/\b\f\n\r\t";
  if (std::optional<char32_t> character = escaped_unit(text)) {
    text.remove_prefix(6);
    const char32_t second = escaped_unit(text).value_or(0);
    if (*character >> 10 == 0xd800 >> 10 && second >> 10 == 0xdc00 >> 10) {
      character = 0x10000 + ((*character & 0x3ff) << 10) + (second & 0x3ff);
      text.remove_prefix(6);
    }
    boost::locale::utf::utf_traits<char>::encode(*character, std::back_inserter(bytes));
    return;
  }
  const std::size_t known = text.size() > 1 ? letters.find(text[1]) : std::string_view::npos;
  bytes += known == std::string_view::npos ? '\\' : meanings[known];
  text.remove_prefix(known == std::string_view::npos ? 1 : 2);
}

std::string unescape(std::string_view text) {
  std::string bytes;
  while (true) {
    const std::string_view plain = text.substr(0, text.find('\\'));
    bytes += plain;
    text.remove_prefix(plain.size());
    if (text.empty()) return bytes;
    take_escape(text, bytes);
  }
}

}  // namespace

void skip_space(std::string_view& text) {
  const auto is_space = [](char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
}

bool take_mark(std::string_view& text, char mark) {
  skip_space(text);
  if (!text.starts_with(mark)) return false;
  text.remove_prefix(1);
  return true;
}

bool take_loose_value(std::string_view& text, const MemberVisit& visit) {
  return Skimmer{text, visit}.run();
}

std::string unquote(std::string_view written) {
  return unescape(written.substr(1, written.size() - 2));
}

std::string why_not_strict_json(std::string_view line, std::string_view complaint) {
  constexpr std::string_view remedy = ", which only a field such as 'value_base64' can hold";
  if (!is_utf8(line)) return std::string{"it has bytes that are not UTF-8"}.append(remedy);
  if (!is_utf8(unescape(line)))
    return std::string{"it has half of a surrogate pair"}.append(remedy);
  return std::string{complaint};
}

}  // namespace runnel::json_forms
