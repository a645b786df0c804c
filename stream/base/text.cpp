#include "stream/base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <boost/locale/utf.hpp>
#include <cstdint>
#include <cstring>

namespace runnel {
namespace {

constexpr std::string_view hidden_secret = "***";

std::string escape_where(std::string_view text, bool (*is_unfit)(char32_t)) {
  std::string result;
  while (!text.empty()) {
    const std::string_view before = text;
    const auto character = take_code_point(text);
    const std::string_view bytes = before.substr(0, before.size() - text.size());
    if (character && (*character == U' ' || !is_unfit(*character))) {
      result += bytes;
      continue;
    }
    for (const char byte : bytes)
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  }
  return result;
}

// A password may hold any character, so it is taken to reach as far as it could.
void hide_passwords(std::string& text) {
  constexpr std::string_view parameter = "password=";
  if (const std::size_t at = text.find(parameter); at != std::string::npos)
    text.replace(at + parameter.size(), std::string::npos, hidden_secret);
  const std::size_t scheme_end = text.find(":/");
  if (scheme_end == std::string::npos) return;
  const std::size_t colon = text.find(':', scheme_end + 1);
  const std::size_t host = text.rfind('@');
  if (host != std::string::npos && colon < host)
    text.replace(colon + 1, host - colon - 1, hidden_secret);
}

// A user's token is runnel.NAME.SECRET.
void hide_tokens(std::string& text) {
  constexpr std::size_t digits = 64;
  for (std::size_t dot = text.find("runnel."); dot != std::string::npos;) {
    const std::size_t start = dot + 1;
    if (std::min(text.find_first_not_of("0123456789abcdef", start), text.size()) == start + digits)
      text.replace(start, digits, hidden_secret);
    dot = text.find('.', start);
  }
}

}  // namespace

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
    std::uint64_t word = 0;
    if (text.size() >= sizeof word) {  // Most text is ASCII, which passes a word at a time.
      std::memcpy(&word, text.data(), sizeof word);
      if ((word & 0x8080'8080'8080'8080) == 0) {
        text.remove_prefix(sizeof word);
        continue;
      }
    }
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

bool is_invisible(char32_t character) {
  // Unicode's Default_Ignorable_Code_Point, the blank of Braille, and the marks of annotations.
  constexpr auto ranges = std::to_array<std::pair<char32_t, char32_t>>({{0xad, 0xad},
                                                                        {0x34f, 0x34f},
                                                                        {0x61c, 0x61c},
                                                                        {0x115f, 0x1160},
                                                                        {0x17b4, 0x17b5},
                                                                        {0x180b, 0x180f},
                                                                        {0x200b, 0x200f},
                                                                        {0x202a, 0x202e},
                                                                        {0x2060, 0x206f},
                                                                        {0x2800, 0x2800},
                                                                        {0x3164, 0x3164},
                                                                        {0xfe00, 0xfe0f},
                                                                        {0xffa0, 0xffa0},
                                                                        {0xfff0, 0xfffc},
                                                                        {0x1bca0, 0x1bca3},
                                                                        {0x1d173, 0x1d17a},
                                                                        {0xe0000, 0xe0fff}});
  return is_space_or_control(character) || std::ranges::any_of(ranges, [&](const auto& range) {
           return character >= range.first && character <= range.second;
         });
}

std::string_view trim_invisible(std::string_view text) {
  std::string_view visible = text.substr(0, 0);
  while (!text.empty()) {
    const char* const start = visible.empty() ? text.data() : visible.data();
    const auto character = take_code_point(text);
    if (!character || !is_invisible(*character)) visible = {start, text.data()};
  }
  return visible;
}

std::string escape(std::string_view text) { return escape_where(text, is_space_or_control); }

std::string hide_secrets(std::string_view text) {
  std::string result{text};
  hide_passwords(result);
  hide_tokens(result);
  return result;
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 300;
  // The text may be a whole request, and no password is this long.
  const std::string shown = hide_secrets(text.substr(0, 100 * longest));
  return fmt::format("'{}{}'", escape_where(shown.substr(0, longest), is_invisible),
                     shown.size() > longest ? "..." : "");
}

}  // namespace runnel
