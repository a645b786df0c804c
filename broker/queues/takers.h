#pragma once

#include <list>

#include "broker/queues/queue_set.h"

namespace runnel::broker {

/// The takes that have no answer yet. Each round serves them just before it commits, so that an
/// item that is added and its lease share one sync.
class Takers {
 public:
  Takers(Context& context, Topics& topics, QueueSet& queues);

  void add(const Asker& asker, UserId user, const wire::TakeItemsT& request);
  void end_wait(ClientId client, const wire::EndWaitT& request);
  /// The queue with this topic may have items for those who wait.
  void wake(const std::string& topic);
  void serve();
  /// Their client no longer holds these items, if it did.
  void settled(ClientId client, TopicKey topic, std::span<const wire::QueueLease> leases);
  /// Ends its takes, and gives back the items that it holds.
  void client_gone(ClientId client);

 private:
  struct Take {
    Asker asker;
    UserId user{};
    std::uint32_t count = 0;
    std::optional<Duration> lease;
  };
  /// By the name of the queue's topic, which need not exist yet.
  using Lines = std::map<std::string, std::list<Take>>;
  using Places = std::map<Asker, std::pair<Lines::iterator, std::list<Take>::iterator>>;

  void serve_line(const std::string& topic);
  wire::TakenItemsT hand_out(const Topic& items, QueueState& state, const Take& take);
  void answer(const Asker& asker, wire::Message message);
  Places::iterator remove(Places::iterator place);
  void give_back_abandoned(TopicKey topic);

  Context& context_;
  Topics& topics_;
  QueueSet& queues_;
  Lines lines_;
  Places places_;
  std::map<UserId, std::size_t> takes_by_user_;
  std::set<std::string> due_;
  /// Those that get an answer in this round, with or without items.
  std::vector<Asker> ending_;
  /// Each held item, with its secret.
  std::set<std::tuple<ClientId, TopicKey, Offset, std::uint64_t>> holds_;
  /// The holds of clients that have gone. They wait here while their queue cannot be written to.
  std::map<TopicKey, std::vector<wire::QueueLease>> abandoned_;
  Chore<TopicKey> giving_back_{context_.scheduler,
                               std::bind_front(&Takers::give_back_abandoned, this)};
};

}  // namespace runnel::broker
