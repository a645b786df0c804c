#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace runnel {

/// The kind of file system that `path` is on, if other hosts may share it.
std::optional<std::string_view> network_file_system(const std::filesystem::path& path);

}  // namespace runnel
