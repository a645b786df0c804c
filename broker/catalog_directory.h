#pragma once

#include <filesystem>

namespace runnel::broker {

/// Makes `wanted` if it is missing, notes it in the data directory, and returns its full path.
/// Empty stands for the data directory.
std::filesystem::path prepare_catalog_directory(const std::filesystem::path& data_directory,
                                                const std::filesystem::path& wanted);

/// Throws if the catalog would be on a network file system, or if it belongs to a store that is not
/// in `data_directory`. It changes nothing, and neither directory need exist.
void check_catalog_directory(const std::filesystem::path& data_directory,
                             const std::filesystem::path& wanted);

/// Where the store's last broker kept its catalog.
std::filesystem::path find_catalog_directory(const std::filesystem::path& data_directory);

}  // namespace runnel::broker
