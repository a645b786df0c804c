#pragma once

#include <string_view>

namespace runnel::gateway {

std::string_view console_page();
std::string_view openapi_file();

}  // namespace runnel::gateway
