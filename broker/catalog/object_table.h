#pragma once

#include "broker/catalog/catalog.h"
#include "broker/common/model.h"

namespace runnel::broker {

/// The objects that hold segments in the cold store. A catalog from before the cold tier reads as
/// having none.
class ObjectTable : Table {
 public:
  using Table::Table;

  [[nodiscard]] std::vector<StoredObject> all() const;
  /// The object that the segment's row names.
  [[nodiscard]] std::optional<StoredObject> of_segment(SegmentId segment) const;
  void save(const StoredObject& object) const;
  /// Sync::none.
  void save_live_bytes(const StoredObject& object) const;
  /// Sync::none.
  void forget(std::uint64_t id) const;
  /// For a backup that has all segments as files. It commits.
  void forget_all() const;
  /// The address of the cold store that has the objects.
  [[nodiscard]] std::string location() const;
  void save_location(const std::string& location) const;
};

}  // namespace runnel::broker
