#pragma once

#include "broker/catalog/catalog.h"
#include "broker/common/model.h"

namespace runnel::broker {

/// Each group's position in each partition, and the member that has the partition.
class PositionTable : Table {
 public:
  using Table::Table;

  void scan(const std::function<void(const std::string& group, TopicKey, std::uint32_t partition,
                                     const StoredPosition&)>& visit) const;
  void save_holder(const std::string& group, TopicKey topic, std::uint32_t partition,
                   const StoredPosition& stored) const;
  /// Sync::background.
  SyncPoint save_position(const std::string& group, TopicKey topic, std::uint32_t partition,
                          const StoredPosition& stored) const;
  /// Sync::before_telling. save_holder() drops the note.
  void save_noted_position(const std::string& group, TopicKey topic, std::uint32_t partition,
                           const StoredPosition& stored, const std::string& note) const;
  [[nodiscard]] std::string position_note(const std::string& group, TopicKey topic,
                                          std::uint32_t partition) const;
  void delete_group(const std::string& group) const;
  void delete_positions(const std::string& group, TopicKey topic) const;
};

}  // namespace runnel::broker
