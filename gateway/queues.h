#pragma once

#include <map>
#include <thread>

#include "gateway/work_queue.h"

namespace runnel::gateway {

/// The work queues that are in use. It opens them on demand, tidies them on a thread of its own,
/// and closes those that are idle or have failed.
class Queues {
 public:
  enum IfMissing : std::uint8_t {
    create,
    /// But not again, if it is deleted during the call.
    create_once,
    refuse
  };

  explicit Queues(Clients& clients);

  /// `work` runs again if the queue turns out to be closed or deleted under it.
  void use(std::string_view name, IfMissing if_missing,
           const std::function<void(WorkQueue&)>& work);
  /// Visits the queues whose names come after `name`, until `visit` returns false.
  void for_each_name(std::string_view name, const std::function<bool(std::string_view)>& visit);
  /// Its dead letters stay.
  void remove(std::string_view name);

 private:
  /// One queue's place. Its mutex is held while the queue opens, closes or is deleted, so that it
  /// has let go of its group before it opens again, and no other queue waits for that.
  struct Slot {
    std::mutex mutex;
    std::shared_ptr<WorkQueue> queue;
    Instant last_use;
    /// Under Queues::mutex_.
    std::size_t visits = 0;

    void close();
  };
  class Visit;

  std::shared_ptr<WorkQueue> open(Slot& slot, const QueueTopics& topics, IfMissing if_missing);
  void require_exists(const QueueTopics& topics);
  void open_existing();
  void tidy(const std::string& topic);
  std::vector<std::string> topics_in_use();

  Clients& clients_;
  /// Never held across a call to the broker.
  std::mutex mutex_;
  /// By the name of the items' topic.
  std::map<std::string, Slot> slots_;
  std::jthread thread_;
};

}  // namespace runnel::gateway
