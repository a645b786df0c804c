#pragma once

#include <optional>
#include <string_view>

namespace runnel {

/// Throws invalid_name unless `name` may name a topic or a group. `kind` says which, for the
/// message.
void check_name(std::string_view kind, std::string_view name);

/// Removes one UTF-8 character from `text`, or one byte if there is no valid character.
std::optional<char32_t> take_code_point(std::string_view& text);

bool is_utf8(std::string_view text);
bool is_space_or_control(char32_t character);

}  // namespace runnel
