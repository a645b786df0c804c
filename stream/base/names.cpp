#include "stream/base/names.h"

#include <runnel/format/segment.h>

#include "stream/base/errors.h"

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

bool mentions(std::string_view name, std::string_view part) {
  const auto lower = [](char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
  };
  return part.empty() || !std::ranges::search(name, part, {}, lower, lower).empty();
}

void check_name(std::string_view kind, std::string_view name) {
  if (const auto defect = name_defect(name)) {
    throw make_error(ErrorCode::invalid_name, "{} is not a valid {} name: {}", quote(name), kind,
                     *defect);
  }
}

}  // namespace runnel
