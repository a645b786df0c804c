#pragma once

#include <fstream>
#include <map>

#include "broker/catalog.h"
#include "format/wire.h"
#include "stream/temporary_directory.h"

namespace runnel::broker {

/// The copies of the catalog that maintenance tools are working from. They are outside the data
/// directory, whose disk may be full. No segment may be deleted while there is one.
class Snapshots {
 public:
  /// Everything must be committed.
  void take(ClientId client, Catalog& catalog) {
    const TemporaryDirectory directory{temporary_files(), "runnel-snapshot"};
    catalog.copy_to(directory.path() / catalog_file);
    // Only the open file is left, so not even a crash leaves the copy behind.
    files_[client] = std::ifstream{directory.path() / catalog_file, std::ios::binary};
  }

  wire::SnapshotPartT read(ClientId client, std::uint64_t position) {
    const auto found = files_.find(client);
    if (found == files_.end()) {
      throw Error{ErrorCode::conflict,
                  "the broker was away for a moment, and may have deleted files: try again"};
    }
    std::ifstream& file = found->second;
    file.clear();
    wire::SnapshotPartT part{.bytes = std::string(std::size_t{1} << 20, '\0')};
    part.bytes.resize(file.seekg(static_cast<std::streamoff>(position))
                          .read(part.bytes.data(), std::ssize(part.bytes))
                          .gcount());
    return part;
  }

  void release(ClientId client) { files_.erase(client); }
  [[nodiscard]] bool any() const { return !files_.empty(); }

 private:
  std::map<ClientId, std::ifstream> files_;
};

}  // namespace runnel::broker
