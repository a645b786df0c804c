#pragma once

#include <map>

#include "broker/catalog/segment_table.h"
#include "stream/io/disk.h"

// A backup is a data directory that later runs add to. Its catalog says what belongs to it, and is
// replaced in one step. Whatever else an interrupted run has left is cut away.
namespace runnel::broker {

/// This file holds the id of the store that the directory is a backup of.
inline constexpr std::string_view backup_source_file = "backup-of";
/// This file exists while the directory may hold more than its catalog names.
inline constexpr std::string_view backup_under_way_file = "backup-under-way";
/// This file exists if the backup leaves the cold records out.
inline constexpr std::string_view backup_without_cold_file = "backup-without-cold";

using SegmentEnds = std::map<SegmentId, FilePosition>;

/// How much a backup must have of each of a topic's local segments. That includes what an exclusive
/// writer has committed by itself, which a broker takes in when it starts on the backup.
SegmentEnds ends_in_backup(Disk& disk, const std::filesystem::path& data_directory,
                           Catalog& catalog, const Topic& topic,
                           const std::vector<SegmentTable::Tail>& mandated);

/// Removes the files and bytes that `catalog` does not name: all, if it is null.
void cut_backup_to(Disk& disk, const std::filesystem::path& directory, Catalog* catalog);

/// A broker calls this at its start. If the directory is a backup, it cuts away what an interrupted
/// run has left, and keeps later runs from writing to it.
void turn_backup_into_store(Disk& disk, const std::filesystem::path& data_directory,
                            const std::filesystem::path& catalog_directory);

}  // namespace runnel::broker
