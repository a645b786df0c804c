#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace runnel {

std::string to_base64(std::string_view bytes);
/// Nothing if it is not padded base64.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace runnel
