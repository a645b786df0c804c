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
  std::vector<std::string> names();
  /// Its dead letters stay.
  void remove(std::string_view name);

 private:
  struct Open {
    std::shared_ptr<WorkQueue> queue;
    Instant last_use;
  };

  std::shared_ptr<WorkQueue> open(const QueueTopics& topics, IfMissing if_missing);
  void require_exists(const QueueTopics& topics);
  void close(const std::shared_ptr<WorkQueue>& queue);
  void open_existing();
  void tidy_all();

  Clients& clients_;
  std::mutex mutex_;
  /// By the name of the items' topic.
  std::map<std::string, Open> open_;
  std::jthread thread_;
};

}  // namespace runnel::gateway
