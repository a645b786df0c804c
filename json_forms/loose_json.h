#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

// JSON as programs write it in logs, which a parser would refuse: its strings may hold any bytes
// and half of a surrogate pair, its numbers may be NaN or of any size, and it nests to any depth.
namespace runnel::json_forms {

void skip_space(std::string_view& text);
/// Removes `mark` and the space before it, if it comes next.
bool take_mark(std::string_view& text, char mark);

/// Gets a member's name and value as they were written.
using MemberVisit = std::function<void(std::string_view name, std::string_view value)>;

/// Removes the value that `text` starts with, and visits its own members if it is an object.
/// Returns false if it is malformed, and `text` then starts at the fault.
[[nodiscard]] bool take_loose_value(std::string_view& text, const MemberVisit& visit);

/// The bytes of a string, given with its quotes. Half a pair gets the three bytes that UTF-8's rule
/// gives it, so that different strings stay different.
std::string unquote(std::string_view written);

/// What to tell someone whose line a strict parser has refused with `complaint`.
std::string why_not_strict_json(std::string_view line, std::string_view complaint);

}  // namespace runnel::json_forms
