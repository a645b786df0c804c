#pragma once

#include "broker/catalog/catalog.h"
#include "stream/io/disk.h"

// These functions check that the catalog has not lost commits. They change nothing.
namespace runnel::broker {

/// Throws `damaged` if the directory holds segments and no catalog. Call it before opening one.
void check_catalog_exists(Disk& disk, const std::filesystem::path& data_directory,
                          const std::filesystem::path& catalog_directory);

/// Hears of a file that a writer made so late that the catalog had already forgotten its segment.
using OnStray = std::function<void(const std::filesystem::path&)>;

/// Finds segment files that the catalog does not know, and answers to writers that it lacks.
std::vector<std::string> audit_catalog(Disk& disk, const std::filesystem::path& data_directory,
                                       Catalog& catalog, const OnStray& on_stray = {});

Error stale_catalog(std::string_view evidence);
Error copy_from_another_journal(const std::filesystem::path& catalog_directory);

/// Visits each directory that is named like a topic's and holds segment files, with their names.
void for_each_topic_directory(Disk& disk, const std::filesystem::path& data_directory,
                              const std::function<void(const std::filesystem::path&,
                                                       const std::vector<std::string>&)>& visit);

}  // namespace runnel::broker
