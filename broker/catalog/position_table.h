#pragma once

#include "broker/catalog/catalog.h"
#include "broker/common/model.h"

namespace runnel::broker {

/// What a gateway keeps with a position. The broker does not read the text.
struct PositionNote {
  std::string text;
  /// Kafka's clients may commit an offset past a partition's end. The position is then that end,
  /// and this is the rest of the offset.
  std::uint64_t past_end = 0;

  bool operator==(const PositionNote&) const = default;
};

/// Each group's position in each partition, and the member that has the partition.
class PositionTable : Table {
 public:
  using Table::Table;

  void scan(const std::function<void(const std::string& group, TopicKey, std::uint32_t partition,
                                     const StoredPosition&)>& visit) const;
  // NOLINTBEGIN(modernize-use-nodiscard): a sync point matters only to one who answers.
  SyncPoint save(Sync sync, const std::string& group, TopicKey topic, std::uint32_t partition,
                 const StoredPosition& stored, const PositionNote& note = {}) const;
  /// Saves only the position and the count of missed records, in a row that exists. That is
  /// quicker.
  SyncPoint save_progress(Sync sync, const std::string& group, TopicKey topic,
                          std::uint32_t partition, const StoredPosition& stored) const;
  // NOLINTEND(modernize-use-nodiscard)
  [[nodiscard]] PositionNote note(const std::string& group, TopicKey topic,
                                  std::uint32_t partition) const;
  /// Also deletes the group's patterns.
  void delete_group(const std::string& group) const;
  void delete_positions(const std::string& group, TopicKey topic) const;
};

}  // namespace runnel::broker
