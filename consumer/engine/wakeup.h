#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "stream/base/descriptor.h"
#include "stream/base/futex.h"
#include "stream/io/event_loop.h"

namespace runnel::consumer {

/// How a reader's I/O thread reaches the application, which may be asleep in a read, polling a
/// descriptor, or walking through a batch. The calls need the fetcher's lock, unless they say
/// otherwise.
class Wakeup {
 public:
  void wake() {
    wake_sleeper();
    wake_poller();
  }
  /// Needs no lock.
  void wake_sleeper() {
    ++changes_;
    if (asleep_) wake_all(changes_);
  }
  void wake_poller() {
    if (event_ && !std::exchange(readable_, true)) ::eventfd_write(event_.get(), 1);
  }
  /// Asks the application to call the reader again before the end of its batch.
  void interrupt() { interrupted_ = true; }

  /// Lets go of the lock until it is woken, or any of `others` changes. Returns false at the
  /// deadline.
  bool wait(std::unique_lock<std::mutex>& lock, Instant deadline, std::vector<WatchedFutex> others,
            bool spin) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    asleep_ = !spin;
    others.insert(others.begin(), {&changes_, changes_});
    lock.unlock();
    if (spin) {
      spin_on(others, deadline);
    } else {
      sleep_on(others, deadline);
    }
    asleep_ = false;
    lock.lock();
    return true;
  }
  /// Needs no lock.
  [[nodiscard]] bool is_interrupted() const { return interrupted_.load(std::memory_order_relaxed); }
  void clear_interrupt() { interrupted_.store(false, std::memory_order_relaxed); }

  /// Readable from a change until clear_descriptor() is called.
  int descriptor() {
    if (!event_) {
      event_ = Descriptor{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
      if (!event_)
        throw make_error(ErrorCode::io_error, "cannot make an eventfd: {}", errno_text(errno));
      wake_poller();
    }
    return event_.get();
  }
  void clear_descriptor() {
    eventfd_t count = 0;
    if (std::exchange(readable_, false)) ::eventfd_read(event_.get(), &count);
  }

 private:
  Futex changes_ = 0;
  std::atomic<bool> asleep_ = false;
  std::atomic<bool> interrupted_ = false;
  Descriptor event_;
  bool readable_ = false;
};

}  // namespace runnel::consumer
