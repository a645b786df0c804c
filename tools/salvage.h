#pragma once

#include <filesystem>

namespace runnel::tools {

/// Builds a new store from the segment files of `source`, which it only reads, and prints what it
/// found and what it could not know.
void salvage(const std::filesystem::path& source, const std::filesystem::path& destination);

}  // namespace runnel::tools
