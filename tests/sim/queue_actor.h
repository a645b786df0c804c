#pragma once

#include "queue/queues.h"
#include "tests/sim/actor.h"
#include "tests/sim/actor_tasks.h"

namespace runnel::sim {

/// A work queue's topics, and what its clients have been told.
struct QueueHistory {
  struct Addition {
    std::string value;
    std::chrono::milliseconds delay;
    std::optional<Offset> id{};
  };
  /// Something that a client has been promised about an item.
  struct Promise {
    /// When the client heard of it. A take that began earlier may have been served before.
    Instant since = Instant::max();
    /// Nobody else gets the item sooner.
    Instant until{};
  };

  History* items;
  History* dead_letters;
  /// Whether plain writers add items too.
  bool is_shared = one_in(2);
  QueueRules rules{1 + static_cast<std::uint32_t>(below(3)), 1ms * (one_in(2) ? 0 : below(200))};

  /// The first item, once a client has made a queue of the topic. Until then the topic's other
  /// groups decide what retention deletes.
  std::optional<Offset> first_item{};
  /// Each has its index as its dedup id.
  std::deque<Addition> additions{};
  /// Those that no client is adding now, and that none knows to be added.
  std::set<std::size_t> unconfirmed{};
  std::map<std::string, Instant> not_before_by_value{};
  std::map<Offset, Promise> leases{};
  std::map<Offset, Promise> delays{};
  /// The items that a taker has tried to ack, with the time since which it knows that it has.
  std::map<Offset, Instant> acks{};
};

/// Adds, takes and settles items through the real client, several calls at a time.
class QueueActor final : public Actor {
 public:
  QueueActor(World& home, QueueHistory& history);
  QueueActor(const QueueActor&) = delete;
  QueueActor& operator=(const QueueActor&) = delete;
  ~QueueActor() override;

  void write(std::uint64_t more) override;
  void surprise() override;
  [[nodiscard]] bool idle() const override {
    return adds_left_ == 0 && adding_.empty() && history_.unconfirmed.empty() && redrives_ == 0;
  }

 private:
  bool act() override;
  void start(Async<> call, std::size_t& running) {
    tasks_.spawn(attempt(std::move(call), running));
  }
  /// An error ends the actor, whose successor repeats the additions that were under way.
  Async<> attempt(Async<> call, std::size_t& running);
  [[nodiscard]] bool may_write() const;
  Async<> create();
  Async<> add(std::vector<std::size_t> numbers);
  Async<> work();
  void check_delivery(const queue::TakenItem& item, Instant began);
  Async<> settle(std::vector<wire::QueueLease> leases, Instant surely_until, Instant at_most_until);
  Async<> redrive();

  QueueHistory& history_;
  async::Clients clients_{connection};
  queue::Queues queues_{clients_};
  bool is_created_ = false;
  std::uint64_t adds_left_ = 0;
  std::set<std::size_t> adding_;
  // How many calls of each kind are under way.
  std::size_t creations_ = 0;
  std::size_t adds_ = 0;
  std::size_t workers_ = 0;
  std::size_t redrives_ = 0;
  ActorTasks tasks_{world.machine, *this};
};

bool is_emptied(World& world, const QueueHistory& queue);

/// No item is both acked and dead, or dead twice. Once the queue is `finished`, each is one of
/// them, and each addition and each letter that was put back has made one item.
void audit_queue(World& world, const QueueHistory& queue, bool finished);

}  // namespace runnel::sim
