#pragma once

#include <deque>

#include "broker/common/journal.h"
#include "tests/sim/scheduler.h"

namespace runnel::sim {

/// Stands in for PostgreSQL. It is harsher: a session that has lost the lock may stay usable, so
/// that only the epoch keeps two leaders apart.
class JournalServer {
 public:
  struct Tables {
    std::optional<std::string> id;
    std::uint32_t version = 0;
    std::uint64_t epoch = 0;
    std::uint64_t snapshot = 0;
    std::deque<broker::Journal::Entry> entries;
  };

  explicit JournalServer(const Scheduler& scheduler) : scheduler_{scheduler} {}

  std::shared_ptr<broker::Journal> client_for(Owner broker);
  void load(Tables tables) { tables_ = std::move(tables); }

  // Faults.

  /// Says whether this broker's next call fails, before or after it has taken effect.
  std::function<bool(const Life&)> fails;
  void drop_lock() { holder_.reset(); }
  /// From now on a change takes effect, and can be read, but its wait for the replica is cancelled.
  void stall_replica();
  void resume_replica() { stalled_replica_.reset(); }
  /// The changes since the replica stalled are lost, and so are all connections.
  void promote_replica();

 private:
  class Client;

  const Scheduler& scheduler_;
  Tables tables_;
  bool has_replica_ = false;
  std::optional<Tables> stalled_replica_;
  std::uint64_t promotions_ = 0;
  std::weak_ptr<Client> holder_;
  /// Changes that their brokers have given up on, and that are still on their way.
  std::vector<Task> late_;
};

}  // namespace runnel::sim
