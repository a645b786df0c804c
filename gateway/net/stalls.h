#pragma once

#include <list>

#include "async/memory_budget.h"

namespace runnel::gateway {

class Transport;

/// Watches the connections that wait for their peers, in the middle of a request or with an answer
/// unread. While memory is short it cuts off those that have stalled, since they hold memory that
/// the others need.
class Stalls {
  struct Wait {
    Transport* transport;
    /// What the connection had moved when it last made headway.
    std::optional<std::uint64_t> moved{};
    int looks_since = 0;
  };

 public:
  /// Marks a connection as waiting for its peer, for as long as the watch lives.
  class Watch {
   public:
    explicit Watch(Transport& transport);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch() { stalls_.waits_.erase(place_); }

   private:
    Stalls& stalls_;
    std::list<Wait>::iterator place_;
  };

  using Budgets = std::vector<const async::MemoryBudget*>;
  /// Runs until stop(). `budgets` are those that the connections take their memory from.
  Async<> run(Budgets budgets);
  void stop() { sleeper_.cancel(); }

 private:
  void look(bool is_memory_short);

  std::list<Wait> waits_;
  async::Waiter sleeper_;
  bool is_idle_ = false;
};

}  // namespace runnel::gateway
