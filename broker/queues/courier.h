#pragma once

#include <deque>
#include <list>

#include "broker/queues/batch_finder.h"
#include "broker/queues/letters.h"
#include "broker/queues/queue_set.h"

namespace runnel::broker {

/// Moves records between a queue and its dead letters. A helper thread copies them, and one
/// transaction then adds the copies and ends the originals, so no crash loses or repeats one.
class Courier {
 public:
  Courier(Context& context, Topics& topics, QueueSet& queues, const AskSelf& ask);

  /// Has the letters of the queue's dead items written, if it has any.
  void look_at(const QueueState& queue);
  /// Answers once the queue's dead items have their letters, or cannot get them now.
  void answer_after_letters(const Asker& asker, TopicKey queue);
  /// Puts some letters back, and then answers.
  void redrive(const Asker& asker, TopicKey queue, wire::RedriveT request);
  void client_gone(ClientId client);

 private:
  /// A trip is one copy by a helper thread. A queue has one trip at a time on each route, and no
  /// route waits for another.
  enum class Route : std::uint8_t { letters, cold_letters, redrive };
  struct Trip;
  struct Redrive {
    Asker asker;
    wire::RedriveT request;
  };

  Chore<TopicKey> chore_for(Route route);
  void start(Route route, TopicKey key);
  void plan_letters(Trip& trip);
  void plan_redrive(Trip& trip);
  /// Adds a parcel for the first records of `run`, and returns where they end. Nothing if the trip
  /// is full.
  std::optional<Offset> load(Trip& trip, BatchFinder& finder, ItemRun run);
  void set_off(const std::shared_ptr<Trip>& trip);
  void deliver(Trip& trip);
  void check_damage(const Trip& trip);
  void finish(Trip& trip, const Result<>& delivered);
  void finish_redrive(Trip& trip, const Result<>& delivered, bool tries_again);
  void finish_letters(Trip& trip, const Result<>& delivered, bool tries_again);
  void borrow_writer(std::unique_ptr<OwnWriter>& writer, const Topic& topic);
  void close_idle_writers(std::size_t spared);

  Context& context_;
  Topics& topics_;
  QueueSet& queues_;
  const AskSelf& ask_;
  std::array<Chore<TopicKey>, 3> chores_;
  std::array<std::map<TopicKey, std::shared_ptr<Trip>>, 3> under_way_;
  std::map<TopicKey, std::vector<Asker>> awaiting_letters_;
  std::map<TopicKey, std::deque<Redrive>> redrives_;
  /// Oldest first. They are kept for a while, or each letter would get a file of its own.
  std::list<std::unique_ptr<OwnWriter>> idle_writers_;
  Chore<> closing_writers_;
};

}  // namespace runnel::broker
