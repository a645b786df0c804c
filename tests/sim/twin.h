#pragma once

#include "tests/sim/machine.h"

namespace runnel::sim {

/// A snapshot of the store as it is at this instant, with a broker of its own on the same bucket.
/// Nothing on its disk tells it from the original. The machine must not plan a journal.
class Twin {
 public:
  explicit Twin(Machine& machine);

  /// Does nothing if it runs.
  void start();
  void stop();
  void kill() { machine_.kill(*broker_->life); }
  void delete_topic(std::uint64_t key);

 private:
  struct Broker : Process {
    using Process::Process;
    ~Broker() override { life->alive = false; }
    broker::Witness witness;
    std::optional<broker::Relay> relay;
    std::optional<broker::CommitLoop> core;
  };

  Machine& machine_;
  std::unique_ptr<Broker> broker_;
};

}  // namespace runnel::sim
