#pragma once

#include "gateway/clients.h"
#include "gateway/queue_state.h"

namespace runnel::gateway {

inline constexpr std::string_view queue_prefix = "queues/";

/// The topics behind a work queue. Its group is named like the first.
struct QueueTopics {
  explicit QueueTopics(std::string_view queue)
      : items{std::string{queue_prefix}.append(queue)},
        state{std::string{"queue-state/"}.append(queue)},
        dead{std::string{"dead-letters/"}.append(queue)} {}

  std::string items;
  std::string state;
  std::string dead;
};

/// Stores what a QueueState has above its floor, as changes with a snapshot now and then.
class QueueJournal {
 public:
  struct Commit {
    std::string record;
    std::vector<TakenItem> dead;
  };

  /// `items` is the id of the queue's topic. Records of an earlier topic are passed over.
  QueueJournal(Clients& clients, QueueTopics topics, const Uuid& items);

  /// `floor` is a lower bound that is known from elsewhere.
  void restore(QueueState& state, Offset floor);
  /// Takes the state's changes, which store() must then be given, in order.
  Commit prepare(QueueState& state);
  void store(const Commit& commit);

 private:
  Clients& clients_;
  QueueTopics topics_;
  Uuid items_;
  AtomicWriter writer_;
  /// The first commit is a snapshot.
  std::size_t bytes_since_snapshot_ = SIZE_MAX;
};

}  // namespace runnel::gateway
