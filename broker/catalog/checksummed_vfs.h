#pragma once

#include <string>

#include "broker/catalog/catalog_pages.h"

struct sqlite3_file;  // NOLINT(readability-identifier-naming)

namespace runnel::broker {

/// The name of a SQLite VFS on top of `base`, or of the default VFS if that is empty. It adds a
/// checksum to each page that is written and checks each that is read, since one flipped bit could
/// otherwise move a group's position or a topic's floor unnoticed. Pages in the log have theirs
/// too, so any SQLite may fold it into the database. Every lack of space is SQLITE_FULL.
const char* checksummed_vfs(const std::string& base);

// For a database or log that was opened through it: the bytes as they are, with zeros past the end.
// They return SQLite's result.
int read_unchecked(sqlite3_file& file, std::span<char> bytes, std::int64_t position);
int write_unchanged(sqlite3_file& file, std::span<const char> bytes, std::int64_t position);

}  // namespace runnel::broker
