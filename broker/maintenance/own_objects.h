#pragma once

#include "stream/io/disk.h"

namespace runnel::broker {

/// The segment files of each topic.
using TopicFiles = std::vector<std::vector<std::filesystem::path>>;

/// For a salvage: of the objects that were copied into the data directory, leaves out those that
/// are not this store's. Returns what to tell the user of that, if anything. Throws if they are of
/// several stores, and nothing says which one is meant.
std::string keep_own_objects(Disk& disk, const std::filesystem::path& data_directory,
                             TopicFiles& topics);

}  // namespace runnel::broker
