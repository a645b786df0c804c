#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <string>

// Blocking helpers for the few files that are not segments. They throw Error.
namespace runnel {

/// For each path that a person gives, before it is used. Throws invalid_argument for a URL or a
/// HOST:/PATH, which the kernel would take for a directory whose name ends in a colon.
void refuse_url(std::string_view what, const std::filesystem::path& path);

/// At most the first 8 KiB. Nothing if the file is missing.
std::optional<std::string> read_small_file(const std::filesystem::path& path);
/// In place, which works on most full disks. `mode` is for a new file.
void overwrite_file(const std::filesystem::path& path, std::string_view text, mode_t mode);
/// Works on a directory too.
void sync_path(const std::filesystem::path& path);
/// Durably. Each goes to the owner of the directory that it is made in.
void make_directories(const std::filesystem::path& path);

struct stat facts_of(const std::filesystem::path& path);
/// Gives a file of this user's to the owner and group of `model`, who could not use what a command
/// under sudo leaves behind. Only root may. Returns whether the two now have one owner.
bool hand_over(int fd, const struct stat& model);
bool hand_over(const std::filesystem::path& path, const struct stat& model);

}  // namespace runnel
