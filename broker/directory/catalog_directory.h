#pragma once

#include <filesystem>

namespace runnel::broker {

/// Makes `wanted` if it is missing, and returns its full path. Empty stands for the data directory.
std::filesystem::path make_catalog_directory(const std::filesystem::path& data_directory,
                                             const std::filesystem::path& wanted);

/// Notes in both directories that they belong together, and gives the catalog's files the store's
/// owner and access. Call it once the store has opened.
void pair_directories(const std::filesystem::path& data_directory,
                      const std::filesystem::path& catalog_directory);

/// Throws if the catalog would be on a network file system, or is not the one for the store in
/// `data_directory`. It changes nothing, and neither directory need exist.
void check_catalog_directory(const std::filesystem::path& data_directory,
                             const std::filesystem::path& wanted);

/// Where the store's last broker kept its catalog.
std::filesystem::path find_catalog_directory(const std::filesystem::path& data_directory);

}  // namespace runnel::broker
