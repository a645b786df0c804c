#pragma once

#include <atomic>
#include <thread>

namespace runnel {

/// Lets one thread use what a mutex guards without taking it, until another thread needs it. The
/// owner pays for no atomic instruction: whoever closes the gate has the kernel interrupt it.
class OwnerGate {
 public:
  /// Whether the kernel can do that. The first call is quick only while a process has one thread.
  static bool is_available();

  /// Runs `work` if this thread is the owner and the gate is open, and returns what it returned.
  template <class Work>
  bool pass(const Work& work) {
    if (owner_.load(std::memory_order_relaxed) != std::this_thread::get_id()) return false;
    const Visit visit{inside_};
    return open_.load(std::memory_order_relaxed) && work();
  }

  // These need the mutex.

  /// Counts one more use by this thread. The first to have `streak` in a row is the owner for good,
  /// and the gate opens whenever it has that many again. Returns whether it did.
  bool try_to_open(std::size_t streak);
  [[nodiscard]] bool is_open() const { return open_.load(std::memory_order_relaxed); }
  /// Returns once the owner is outside.
  void close();

 private:
  class Visit {
   public:
    explicit Visit(std::atomic<bool>& inside) : inside_{inside} {
      inside_.store(true, std::memory_order_relaxed);
      std::atomic_signal_fence(std::memory_order_seq_cst);
    }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit() { inside_.store(false, std::memory_order_release); }

   private:
    std::atomic<bool>& inside_;
  };

  // It never changes hands, because a former owner could still be about to clear `inside_`.
  std::atomic<std::thread::id> owner_;
  std::atomic<bool> open_ = false;
  std::atomic<bool> inside_ = false;
  std::thread::id last_user_;
  std::size_t uses_in_a_row_ = 0;
};

}  // namespace runnel
