#pragma once

#include <runnel/broker_server.h>

namespace runnel::broker {

/// Makes `wanted` if it is missing, and returns its full path. Empty stands for the data directory.
std::filesystem::path make_catalog_directory(const std::filesystem::path& data_directory,
                                             const std::filesystem::path& wanted);

/// Notes in both directories that they belong together, and gives the catalog's files the store's
/// owner and access. Call it once the store has opened.
void pair_directories(const std::filesystem::path& data_directory,
                      const std::filesystem::path& catalog_directory);

/// Throws if the catalog would be on a network file system or is not this store's, or if the store
/// has a journal and the options do not. It changes nothing, and neither directory need exist.
void check_catalog_directory(const BrokerOptions& options);

/// Whether the store's catalog is in `catalog_directory`, or the store has never had one.
bool has_the_catalog(const std::filesystem::path& data_directory,
                     const std::filesystem::path& catalog_directory);

bool has_journal(const std::filesystem::path& data_directory);

/// Tells a store from all others, its restored backups included. Empty until a broker has opened
/// it.
std::string store_id(const std::filesystem::path& data_directory);

/// Where the store's last broker kept its catalog.
std::filesystem::path find_catalog_directory(const std::filesystem::path& data_directory);

}  // namespace runnel::broker
