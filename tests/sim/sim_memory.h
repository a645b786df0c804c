#pragma once

#include "tests/sim/storage.h"

namespace runnel::sim {

/// The shared memory of a simulated machine.
class HostMemory {
 public:
  HostMemory(Scheduler& scheduler, Storage& storage) : scheduler_{scheduler}, storage_{storage} {}

  std::shared_ptr<SharedMemory> make(const Owner& owner, std::size_t bytes);
  bool ask(const Owner& asker, const std::string& path, const EventLoop::ViewDone& done);

  /// From now on, readers see garbage here and there in all memory that exists.
  void scribble();

 private:
  class Memory;
  class View;
  class Listener;

  Scheduler& scheduler_;
  Storage& storage_;
  std::map<std::string, std::weak_ptr<Listener>> listeners_;
  std::vector<std::weak_ptr<Memory>> memories_;
};

}  // namespace runnel::sim
