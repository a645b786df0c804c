#pragma once

#include <map>

#include "broker/catalog/catalog.h"
#include "broker/catalog/catalog_image.h"
#include "broker/common/model.h"
#include "format/wire.h"

namespace runnel::broker {

/// The states of the catalog that maintenance tools are working from. No segment may be deleted
/// while there is one.
class Snapshots {
 public:
  /// Everything must be committed.
  void take(ClientId client, Catalog& catalog) {
    release(client);
    images_.try_emplace(client, catalog.database());
  }

  wire::SnapshotPartT read(ClientId client, std::uint64_t position) {
    const auto found = images_.find(client);
    if (found == images_.end()) {
      throw Error{ErrorCode::conflict,
                  "the broker was away for a moment, and may have deleted files: try again"};
    }
    return {.bytes = found->second.read(position)};
  }

  void release(ClientId client) { images_.erase(client); }
  [[nodiscard]] bool any() const { return !images_.empty(); }

 private:
  std::map<ClientId, CatalogImage> images_;
};

}  // namespace runnel::broker
