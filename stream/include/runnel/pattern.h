#pragma once

#include <string_view>

namespace runnel {

/// Whether `topic` fits `pattern`, in which a level `+` stands for one level and a level `*` for
/// any number, none included. The time is at most the product of their counts of levels.
[[nodiscard]] bool topic_matches(std::string_view pattern, std::string_view topic);

}  // namespace runnel
