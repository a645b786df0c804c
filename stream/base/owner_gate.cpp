#include "stream/base/owner_gate.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

namespace runnel {

bool OwnerGate::is_available() {
  static const bool registered =
      ::syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0) == 0;
  return registered;
}

bool OwnerGate::try_to_open(std::size_t streak) {
  const std::thread::id self = std::this_thread::get_id();
  if (std::exchange(last_user_, self) != self) uses_in_a_row_ = 0;
  if (++uses_in_a_row_ < streak || !is_available()) return false;
  if (owner_.load(std::memory_order_relaxed) == std::thread::id{}) owner_ = self;
  if (owner_.load(std::memory_order_relaxed) != self) return false;
  open_.store(true, std::memory_order_relaxed);
  return true;
}

void OwnerGate::close() {
  open_.store(false, std::memory_order_relaxed);
  if (owner_.load(std::memory_order_relaxed) == std::this_thread::get_id()) return;
  uses_in_a_row_ = 0;
  // After this, the owner either shows as inside, or will find the gate closed.
  ::syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0);
  while (inside_.load(std::memory_order_acquire)) std::this_thread::yield();
}

}  // namespace runnel
