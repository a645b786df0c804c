#include "stream/names.h"

#include <runnel/format/segment.h>

#include <boost/locale/utf.hpp>

#include "stream/errors.h"

namespace runnel {

std::optional<std::string_view> name_defect(std::string_view name) {
  if (name.empty()) return "it is empty";
  if (name.size() > format::max_name_bytes) return "it is longer than 255 bytes";
  if (name.starts_with('/') || name.ends_with('/') || name.find("//") != std::string_view::npos) {
    return "it has an empty level";
  }
  while (!name.empty()) {
    const auto character = take_code_point(name);
    if (!character) return "it is not UTF-8";
    if (is_space_or_control(*character)) return "it has white space or a control character";
    if (*character == U'+' || *character == U'*') return "'+' and '*' are reserved for patterns";
  }
  return std::nullopt;
}

void check_pattern(std::string_view pattern) {
  std::string as_name{pattern};
  for (std::size_t at = 0; at < as_name.size(); ++at) {
    const bool alone =
        (at == 0 || as_name[at - 1] == '/') && (at + 1 == as_name.size() || as_name[at + 1] == '/');
    if (alone && has_wildcard(pattern.substr(at, 1))) as_name[at] = 'x';
  }
  const auto defect =
      has_wildcard(as_name) ? "'+' and '*' must each be a whole level" : name_defect(as_name);
  if (defect)
    throw make_error(ErrorCode::invalid_name, "{} is not a valid pattern: {}", quote(pattern),
                     *defect);
}

void check_name(std::string_view kind, std::string_view name) {
  if (const auto defect = name_defect(name)) {
    throw make_error(ErrorCode::invalid_name, "{} is not a valid {} name: {}", quote(name), kind,
                     *defect);
  }
}

std::optional<char32_t> take_code_point(std::string_view& text) {
  namespace utf = boost::locale::utf;
  const char* at = text.data();
  const utf::code_point character = utf::utf_traits<char>::decode(at, text.data() + text.size());
  if (character == utf::illegal || character == utf::incomplete) {
    text.remove_prefix(1);
    return std::nullopt;
  }
  text.remove_prefix(at - text.data());
  return character;
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (!take_code_point(text)) return false;
  }
  return true;
}

bool is_space_or_control(char32_t character) {
  // Unicode's White_Space and Cc, and the byte-order mark, which would make look-alike names.
  constexpr std::u32string_view others = U"\u1680\u2028\u2029\u202f\u205f\u3000\ufeff";
  return character <= 0x20 || (character >= 0x7f && character <= 0xa0) ||
         (character >= 0x2000 && character <= 0x200a) ||
         others.find(character) != std::u32string_view::npos;
}

}  // namespace runnel
