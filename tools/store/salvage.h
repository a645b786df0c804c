#pragma once

#include <filesystem>

namespace runnel::tools {

/// Builds a new store from the segment files of `source`, which it only reads, and prints what it
/// found and what it could not know.
void salvage(const std::filesystem::path& source, const std::filesystem::path& destination,
             const std::filesystem::path& catalog_directory);

}  // namespace runnel::tools
