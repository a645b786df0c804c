#pragma once

#include "stream/protocol/messages.h"

// A bookmark is a checked tag that any writer of a topic may set, to keep its place in a source.
namespace runnel {

inline constexpr std::string_view bookmark_prefix = "bookmark/";
inline constexpr std::size_t max_bookmarks_per_commit = 1000;
inline constexpr std::chrono::seconds bookmark_life = std::chrono::days{366};

inline std::string bookmark_tag_name(std::string_view name) {
  return std::string{bookmark_prefix}.append(name);
}

inline wire::TagT bookmark_tag(std::string_view name, std::string value, std::string replaces) {
  // An empty bookmark is the same as none, so it need not take up one of the topic's for a year.
  const std::chrono::seconds life = value.empty() ? std::chrono::seconds{1} : bookmark_life;
  return {.name = bookmark_tag_name(name),
          .value = std::move(value),
          .is_checked = true,
          .replaces = std::move(replaces),
          .life_s = static_cast<std::uint32_t>(life.count())};
}

inline wire::FindTagsT bookmark_request(std::uint64_t topic, std::string_view name) {
  return {.topic = topic, .names = {bookmark_tag_name(name)}};
}

/// Empty if there is none.
inline std::string bookmark_in(const wire::TagsT& found) {
  return found.tags.empty() ? "" : found.tags[0]->value;
}

}  // namespace runnel
