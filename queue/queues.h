#pragma once

#include "queue/work_queue.h"

namespace runnel::queue {

/// The work queues of a store, by name. It opens them on demand, and closes those that are idle or
/// have failed. The calls are those of WorkQueue, and their arguments must outlive them. A queue
/// that is needed and missing is unknown_topic.
class Queues {
 public:
  explicit Queues(async::Clients& clients) : clients_{clients}, tasks_{clients.loop} {}
  /// Opens those that have items, so that their leases run out with or without requests.
  void start() { tasks_.spawn(open_existing()); }

  // These two make a missing queue, if `caller` may make its topic.
  Async<AddedItems> add(async::Admin& caller, std::string_view name,
                        std::span<const NewItem> items);
  Async<QueueInfo> create(async::Admin& caller, std::string_view name, QueueSettings settings);

  /// It waits for a missing queue as it would for an item, since a worker may start first.
  Async<std::vector<TakenItem>> take(std::string_view name, Taking options, async::Waiter& waiter);
  /// A missing queue is an empty one.
  Async<bool> hand_over(std::string_view name, const Recipient& recipient);
  Async<QueueInfo> describe(std::string_view name);
  /// The topic of its items.
  Async<KnownTopic> topic_of(std::string_view name);
  Async<> settle(std::string_view name, std::span<const Lease> leases,
                 const QueueState::Settlement& settlement);
  Async<> extend(std::string_view name, std::span<const Lease> leases,
                 std::chrono::milliseconds lease);
  Async<std::uint64_t> redrive(std::string_view name, std::uint64_t most,
                               const async::Waiter& caller);
  /// Its dead letters stay.
  Async<> remove(async::Admin& caller, std::string_view name);
  /// Visits the queues whose names come after `name`, until `visit` returns false.
  static Async<> for_each_name(async::Admin& caller, std::string_view name,
                               std::function<Async<bool>(std::string_view)> visit);

  /// It must finish before this is destroyed, and no call may be under way or follow.
  Async<> close();

 private:
  enum class IfMissing : std::uint8_t {
    /// Even if the broker makes no topics on first use.
    create_as_asked,
    create,
    refuse
  };
  /// One queue's place. Its mutex is held while the queue opens, closes or is deleted, so that it
  /// has let go of its group before it opens again.
  struct Place {
    async::Mutex mutex;
    std::shared_ptr<WorkQueue> queue;
    /// Takers that wait for the queue to be made, and when the next of them should look for it.
    async::WaitList expectant;
    Instant next_look;

    Async<> close();
  };

  template <class Work>
  std::invoke_result_t<Work, WorkQueue&> use(async::Admin& caller, std::string_view name,
                                             IfMissing if_missing, Work work);
  Async<std::shared_ptr<WorkQueue>> open(async::Admin& caller, const QueueTopics& topics,
                                         IfMissing if_missing);
  static Async<> watch(std::shared_ptr<Place> place, std::shared_ptr<WorkQueue> queue);
  Async<KnownTopic> require_exists(const QueueTopics& topics);
  Async<> await_creation(const QueueTopics& topics, Instant deadline, async::Waiter& waiter);
  Async<QueueInfo> with_dead_letters(std::string_view name, QueueInfo info);
  Async<> open_existing();

  async::Clients& clients_;
  /// By the name of the items' topic.
  async::SharedByKey<std::string, Place> places_;
  async::TaskGroup tasks_;
  bool closing_ = false;
};

}  // namespace runnel::queue
