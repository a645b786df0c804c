#pragma once

#include <string_view>

// The files of a data directory that clients read, besides its segments.
namespace runnel {

inline constexpr std::string_view token_file = "token";
inline constexpr std::string_view run_id_file = "run-id";
inline constexpr std::string_view store_id_file = "store-id";

}  // namespace runnel
