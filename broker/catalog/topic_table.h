#pragma once

#include "broker/catalog/catalog.h"
#include "broker/common/model.h"

namespace runnel::broker {

/// The topics, each with its settings and its floor.
class TopicTable : Table {
 public:
  using Table::Table;

  /// The topics that are not deleted, with their heads. It reads a catalog of any version.
  [[nodiscard]] std::vector<Topic> all() const;
  void save(const Topic& topic) const;
  /// Sync::background.
  void save_synced_point(const Topic& topic) const;
  /// Sync::none.
  void save_merged_point(const Topic& topic) const;
  /// Drops the topic's name, positions and tags. Its row stays until its files have gone.
  void mark_deleted(TopicKey topic) const;

  struct Folder {
    TopicKey key{};
    Uuid id;
    bool deleted = false;
  };
  /// Also those of deleted topics whose files may still be there.
  [[nodiscard]] std::vector<Folder> folders() const;
  /// Sync::none. For a deleted topic whose files have gone.
  void forget(TopicKey topic) const;

  /// A sync of these flushes of a buffered topic has failed, so they may be missing from the disk
  /// even if later syncs succeed.
  void add_unverified_range(TopicKey topic, FlushIndex first, FlushIndex end) const;
  [[nodiscard]] std::vector<std::pair<FlushIndex, FlushIndex>> take_unverified_ranges(
      TopicKey topic) const;
};

}  // namespace runnel::broker
