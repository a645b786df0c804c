#include "stream/base/text.h"

#include <fmt/core.h>

#include <boost/locale/utf.hpp>
#include <cstdint>
#include <cstring>

namespace runnel {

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

std::string escape(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::string_view before = text;
    const auto character = take_code_point(text);
    const std::string_view bytes = before.substr(0, before.size() - text.size());
    if (character && (*character == U' ' || !is_space_or_control(*character))) {
      result += bytes;
      continue;
    }
    for (const char byte : bytes)
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  }
  return result;
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 300;
  return fmt::format("'{}{}'", escape(text.substr(0, longest)), text.size() > longest ? "..." : "");
}

}  // namespace runnel
