#pragma once

#include "broker/catalog/catalog.h"
#include "broker/common/model.h"

namespace runnel::broker {

/// The tags that writers store with their commits.
class TagTable : Table {
 public:
  using Table::Table;

  /// Sync::none.
  void save(TopicKey topic, const Tag& tag, Timestamp time) const;
  [[nodiscard]] std::optional<Tag> find(TopicKey topic, const std::string& name) const;
  /// The tags whose names have that prefix, from the name `first` on.
  [[nodiscard]] std::vector<Tag> find_all(TopicKey topic, const std::string& prefix,
                                          const std::string& first) const;
  [[nodiscard]] std::size_t count(TopicKey topic, const std::string& prefix) const;

  using Place = std::pair<TopicKey, std::string>;
  /// Sync::none. Looks at `most` tags from `first` on. Returns where to go on, unless it is done.
  [[nodiscard]] std::optional<Place> forget_before(Timestamp time, const Place& first,
                                                   std::size_t most) const;
};

}  // namespace runnel::broker
