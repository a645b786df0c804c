#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>

// Blocking helpers for the few files that are not segments. They throw Error.
namespace runnel {

/// At most the first 8 KiB. Nothing if the file is missing.
std::optional<std::string> read_small_file(const std::filesystem::path& path);
/// In place, which works on a full disk.
void overwrite_file(const std::filesystem::path& path, std::string_view text, mode_t mode);
/// Works on a directory too.
void sync_path(const std::filesystem::path& path);
/// Durably.
void make_directories(const std::filesystem::path& path);

}  // namespace runnel
