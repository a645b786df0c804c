#pragma once

#include <map>
#include <string>
#include <string_view>

namespace runnel::tools {

/// The settings in lines of "name = value", under their names as options are spelled. A value may
/// be in quotes, and a comment may follow it. Throws invalid_argument.
std::map<std::string, std::string> parse_config(std::string_view text);

}  // namespace runnel::tools
