#pragma once

#include <deque>

#include "broker/common/journal.h"
#include "tests/sim/scheduler.h"

namespace runnel::sim {

/// Stands in for PostgreSQL. It is harsher: a session that has lost the lock may stay usable, so
/// that only the epoch keeps two leaders apart.
class JournalServer {
 public:
  explicit JournalServer(const Scheduler& scheduler) : scheduler_{scheduler} {}

  std::shared_ptr<broker::Journal> client_for(Owner broker);

  // Faults.

  /// Says whether this broker's next call fails, before or after it has taken effect.
  std::function<bool(const Life&)> fails;
  void drop_lock() { holder_.reset(); }

 private:
  class Client;

  const Scheduler& scheduler_;
  std::optional<std::string> id_;
  std::uint64_t epoch_ = 0;
  std::uint64_t snapshot_ = 0;
  std::deque<broker::Journal::Entry> entries_;
  std::weak_ptr<Client> holder_;
  /// Appends that their brokers have given up on, and that are still on their way.
  std::vector<Task> late_;
};

}  // namespace runnel::sim
