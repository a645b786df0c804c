#pragma once

#include <string>

namespace runnel::broker {

/// Small, because each commit writes three whole pages for a few dozen bytes.
inline constexpr int page_bytes = 1024;

/// A database must leave this much of each page unused.
inline constexpr int page_checksum_bytes = 8;

/// The name of a SQLite VFS that adds a checksum to each page of the database file, on top of
/// `base`, or of the default VFS if that is empty. SQLite itself checks only its log, so one
/// flipped bit could otherwise move a group's position or a topic's floor unnoticed.
const char* checksummed_vfs(const std::string& base);

}  // namespace runnel::broker
