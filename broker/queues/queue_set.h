#pragma once

#include "broker/log/topics.h"
#include "broker/queues/own_writer.h"
#include "broker/queues/queue_state.h"
#include "broker/readers/group_positions.h"

namespace runnel::broker {

/// The topics that are work queues, each with its state. It ends their leases and delays in time,
/// and keeps the position of each queue's group at its floor, so that retention frees what is done.
class QueueSet {
 public:
  using Work = std::function<void(QueueState&)>;
  using Changed = std::function<void(const Topic& items, const QueueState&)>;
  /// `changed` hears of each queue that may have more ready or dead items than before.
  QueueSet(Context& context, Topics& topics, GroupPositions& positions, const AskSelf& ask,
           Changed changed);

  /// Null if nobody has used the topic as a queue.
  [[nodiscard]] const QueueState* find(TopicKey topic) const;
  /// Makes a queue of the topic if it is none yet, brings that up to date, and runs `work` on it.
  void use(const Topic& items, const Work& work);
  /// Makes a queue of the topic, and no more. `restore` gets it while it is new.
  void add_for(const Topic& items, const Work& restore);
  /// It makes that topic if it is missing.
  const Topic& dead_letters_of(const Topic& items);

 private:
  void open(const Topic& items);
  QueueState& add(const StoredQueue& stored);
  void run_guarded(QueueState& state, const Work& work);
  void catch_up(TopicKey key);
  void store_floor(TopicKey key);

  Context& context_;
  Topics& topics_;
  GroupPositions& positions_;
  const AskSelf& ask_;
  Changed changed_;
  /// It has a deleted topic's queue until all of its rows are gone.
  std::unordered_map<TopicKey, QueueState> states_;
  Chore<TopicKey> catching_up_;
  Chore<TopicKey> storing_floors_;
};

/// The name of the topic of that queue's dead letters.
std::string dead_letters_name(const Topic& items);

}  // namespace runnel::broker
