#pragma once

#include <cstdint>
#include <filesystem>

namespace runnel::broker {

/// An empty file. A copy of the store gets a new inode for it, which is how the broker notices the
/// copy.
inline constexpr std::string_view cold_owner_file = "cold-owner";

/// A number that tells this data directory from a copy of its files, even if the original has never
/// run since. A snapshot of the volume may have the same one. It makes the file if that is missing.
std::uint64_t cold_owner(const std::filesystem::path& data_directory, bool shared_file_system);

}  // namespace runnel::broker
