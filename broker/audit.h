#pragma once

#include "broker/writers.h"

// Start-up checks that the catalog has not lost commits. They change nothing, and throw `damaged`.
namespace runnel::broker {

/// If the directory holds segments, it must hold a catalog. Call this before the catalog is opened.
void check_catalog_exists(Disk& disk, const std::filesystem::path& data_directory);

/// Every segment file must be known, and no writer may have had an answer that the catalog lacks.
void audit_catalog(Context& context, Topics& topics, const Writers& writers);

}  // namespace runnel::broker
