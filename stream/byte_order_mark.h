#pragma once

#include <string_view>

namespace runnel {

/// `text` without the mark that some editors put at the start of a UTF-8 file.
constexpr std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view mark = "\xef\xbb\xbf";
  return text.starts_with(mark) ? text.substr(mark.size()) : text;
}

/// Whether `text` starts as a UTF-16 file does.
constexpr bool has_utf16_mark(std::string_view text) {
  return text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff");
}

}  // namespace runnel
