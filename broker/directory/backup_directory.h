#pragma once

#include <map>

#include "broker/catalog/segment_table.h"
#include "stream/io/disk.h"

// A backup is a data directory that later runs add to. Its catalog says what belongs to it, and is
// replaced in one step. Whatever else an interrupted run has left is cut away.
namespace runnel::broker {

/// Holds the id of the store that this is a backup of.
inline constexpr std::string_view backup_source_file = "backup-of";
/// Is there while the directory may hold more than its catalog names.
inline constexpr std::string_view backup_under_way_file = "backup-under-way";
/// Is there if the backup's runs leave the cold records out.
inline constexpr std::string_view backup_without_cold_file = "backup-without-cold";

using SegmentEnds = std::map<SegmentId, FilePosition>;

/// Where a backup of each of a topic's segments ends, but for the cold ones. A broker that starts
/// on the backup takes in what was committed under a lease, as it would on the original.
SegmentEnds ends_in_backup(Disk& disk, const std::filesystem::path& data_directory,
                           Catalog& catalog, const Topic& topic,
                           const std::vector<SegmentTable::Tail>& leased);

/// Removes the files and bytes that `catalog` does not name: all, if it is null.
void cut_backup_to(Disk& disk, const std::filesystem::path& directory, Catalog* catalog);

/// For a broker that starts. If the directory is a backup, it is then whole, and no later run will
/// write to it.
void turn_backup_into_store(Disk& disk, const std::filesystem::path& data_directory,
                            const std::filesystem::path& catalog_directory);

}  // namespace runnel::broker
