#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace runnel {

/// Removes one UTF-8 character from `text`, or one byte if there is no valid character.
std::optional<char32_t> take_code_point(std::string_view& text);

bool is_utf8(std::string_view text);
bool is_space_or_control(char32_t character);
/// Those, and the marks that take up no room or look like a space.
bool is_invisible(char32_t character);
/// `text` without the invisible characters at its ends, which copying and editors leave there.
std::string_view trim_invisible(std::string_view text);

/// `text` with control characters and invalid bytes escaped, for use in a message.
std::string escape(std::string_view text);
/// `text` with *** in place of what looks like a password in a URL, or like a user's token.
std::string hide_secrets(std::string_view text);
/// For what a person gave: escaped, marks too, with no secrets, cut short and in quotes.
std::string quote(std::string_view text);

/// Nothing unless all of `text` is a number in decimal that fits.
inline std::optional<std::uint64_t> whole_number(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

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
