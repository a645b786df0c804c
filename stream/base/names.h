#pragma once

#include <runnel/pattern.h>

#include <algorithm>
#include <optional>
#include <string_view>

#include "stream/base/text.h"

namespace runnel {

inline constexpr std::size_t max_client_name_bytes = 128;
inline constexpr std::size_t max_patterns_per_reader = 10'000;

inline constexpr std::string_view queue_prefix = "queues/";
inline constexpr std::string_view dead_letter_prefix = "dead-letters/";

inline bool belongs_to_a_queue(std::string_view topic) {
  return topic.starts_with(queue_prefix) || topic.starts_with(dead_letter_prefix);
}

/// Throws invalid_name unless `name` may name a topic or a group. `kind` says which, for the
/// message.
void check_name(std::string_view kind, std::string_view name);

/// Why `name` may not name a topic or a group, if that is so.
std::optional<std::string_view> name_defect(std::string_view name);

/// Throws invalid_name unless it is a name in which whole levels may be `+` or `*`.
void check_pattern(std::string_view pattern);
inline bool has_wildcard(std::string_view text) {
  return text.find_first_of("+*") != std::string_view::npos;
}

/// For a search, in which the case of ASCII letters does not count.
bool mentions(std::string_view name, std::string_view part);

template <class Patterns>
bool any_matches(const Patterns& patterns, std::string_view topic) {
  return std::ranges::any_of(patterns, [&](const auto& one) { return topic_matches(one, topic); });
}

}  // namespace runnel
