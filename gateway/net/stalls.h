#pragma once

#include <list>

#include "async/memory_budget.h"

namespace runnel::gateway {

class Transport;

/// The connections that wait for their peers, in mid-request or with an answer unread. While memory
/// is short it cuts off those that have stalled, since they hold what the others need.
class Stalls {
  struct Wait {
    Transport* transport;
    /// What the connection had moved when it last made headway.
    std::optional<std::uint64_t> moved{};
    int looks_since = 0;
  };

 public:
  /// For as long as it lives, the connection waits for its peer.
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
  /// Until stop(). The connections draw on `budgets`.
  Async<> run(Budgets budgets);
  void stop() { sleeper_.cancel(); }

 private:
  void look(bool is_memory_short);

  std::list<Wait> waits_;
  async::Waiter sleeper_;
  bool is_idle_ = false;
};

}  // namespace runnel::gateway
