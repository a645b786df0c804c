#pragma once

#include "broker/catalog/catalog.h"
#include "broker/common/queue_model.h"

namespace runnel::broker {

/// Work queues, and their items that are not done. All writes are Sync::none.
class QueueTables : Table {
 public:
  using Table::Table;

  [[nodiscard]] std::vector<StoredQueue> all() const;
  void save(const StoredQueue& queue) const;
  /// For a queue that has no runs left.
  void forget(TopicKey topic) const;

  /// It replaces a run with the same end.
  void save_run(TopicKey topic, const ItemRun& run) const;
  void forget_run(TopicKey topic, const ItemRun& run) const;
  /// The first `most` runs that have any item from `first` up to `end`.
  [[nodiscard]] std::vector<ItemRun> runs_within(TopicKey topic, Offset first, Offset end,
                                                 std::size_t most) const;
  /// The first `most` runs in that stage that are due by `time`, and come after the time and the
  /// end of `after`.
  [[nodiscard]] std::vector<ItemRun> runs_in(TopicKey topic, Stage stage, const ItemRun& after,
                                             QueueTime time, std::size_t most) const;
};

}  // namespace runnel::broker
