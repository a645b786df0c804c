#pragma once

#include <filesystem>
#include <vector>

/// Writes made-up reviews, dated 2008 to 2014, into four files. The same count gives the same
/// files.
std::vector<std::string> write_synthetic_reviews(const std::filesystem::path& directory,
                                                 std::uint64_t count);
