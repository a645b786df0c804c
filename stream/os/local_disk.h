#pragma once

#include "stream/os/loop_thread.h"

namespace runnel {

/// The file seam on this machine's file systems.
class LocalDisk : public Disk {
 public:
  /// Waits until the kernel uses no operation's memory, and runs no callback.
  virtual void drain() = 0;
};

std::unique_ptr<LocalDisk> make_local_disk(LoopThread& loop, IoBackend backend);

}  // namespace runnel
