#pragma once

#include "stream/base/address.h"
#include "stream/io/disk.h"
#include "stream/io/io_thresholds.h"
#include "stream/io/shared_memory.h"

// The seam for time and the network. Writers, readers and the broker reach the outside world only
// through an EventLoop, so a test can run them on a simulated one.
namespace runnel {

using Task = std::function<void()>;
using Duration = std::chrono::nanoseconds;
using Instant = std::chrono::steady_clock::time_point;

/// The time `timeout` from now. It does not overflow when that means "for ever".
inline Instant deadline_after(Duration timeout) {
  return std::chrono::steady_clock::now() + std::min<Duration>(timeout, std::chrono::years{100});
}

inline Error past_the_deadline() {
  return {ErrorCode::timed_out, "the broker has not answered in the time given", Outcome::unknown};
}

class EventLoop;

/// What a thread that lends itself to a loop may be kept for.
enum class Lending : std::uint8_t { briefly, for_one_sync };

/// A byte stream. Its handlers never run inside a call to it, nor after close().
class Socket {
 public:
  virtual ~Socket() = default;

  using OnBytes = std::function<void(std::string_view bytes)>;
  /// The code is broker_unavailable if the peer just went away. The message calls the peer "it".
  using OnEnd = std::function<void(const Error& cause)>;

  virtual void start(OnBytes on_bytes, OnEnd on_end) = 0;
  /// What cannot go at once is copied, unless `owner` keeps it alive.
  virtual void send(std::string_view bytes, std::shared_ptr<const void> owner) = 0;
  void send(std::string_view bytes) { send(bytes, nullptr); }
  /// From now on each read takes about `bytes` at most. The rest stays with the kernel, which makes
  /// the peer wait. With 0 nothing more is read, so the end of the connection goes unseen too.
  virtual void limit_reads(std::size_t bytes) = 0;
  /// Closes this socket, and returns one for the same connection that is to be started on `loop`.
  /// Call it from `on_bytes`.
  virtual std::shared_ptr<Socket> move_to(EventLoop& loop) = 0;
  /// Drops what the kernel has not taken yet.
  virtual void close() = 0;
  [[nodiscard]] virtual std::size_t unsent_bytes() const = 0;
  [[nodiscard]] virtual std::string peer() const = 0;
};

/// Runs one task on the loop at a time that can be changed. Destroying it cancels that.
class Timer {
 public:
  virtual ~Timer() = default;
  /// Replaces the time that was set before, if that has not come yet.
  virtual void set(Instant time) = 0;
};

/// Only the clocks, post(), lend_thread() and after() may be used from other threads than the
/// loop's own.
class EventLoop {
 public:
  virtual ~EventLoop() = default;

  [[nodiscard]] virtual Instant now() const = 0;
  [[nodiscard]] virtual Timestamp wall_time() const = 0;
  /// As the free function, by this loop's clock.
  [[nodiscard]] Instant deadline_after(Duration timeout) const {
    return now() + std::min<Duration>(timeout, std::chrono::years{100});
  }
  virtual void post(Task task) = 0;
  /// Like post(), but if the loop is idle, the caller runs the task and what follows from it in the
  /// loop's place, which saves waking another thread. It must hold no lock that they need.
  virtual void lend_thread(Task task, Lending lending) = 0;
  virtual void after(Duration delay, Task task) = 0;
  /// For a time that is likely to be cancelled. The timer must not outlive the loop.
  virtual std::unique_ptr<Timer> make_timer(Task task) = 0;
  /// Runs `work` on a helper thread, then `done` on the loop. It must not throw, and may make the
  /// disk's blocking calls on files that nothing else uses.
  virtual void offload(Task work, Task done) = 0;
  /// As offload(), for `work` that may throw.
  void offload_attempt(Task work, DiskDone done) {
    const auto result = std::make_shared<Result<>>();
    offload([result, work = std::move(work)] { *result = attempt(work); },
            [result, done = std::move(done)] { done(*result); });
  }

  virtual void connect(const Address& address,
                       std::function<void(Result<std::shared_ptr<Socket>>)> done) = 0;
  /// Accepts connections for as long as the loop runs. Returns the address with its real port.
  virtual Address listen(const Address& address,
                         std::function<void(std::shared_ptr<Socket>)> on_accept) = 0;
  /// Takes over the descriptor of a TCP connection. Any thread may call it.
  virtual std::shared_ptr<Socket> adopt(int descriptor, bool ipv6) = 0;
  virtual Disk& disk() = 0;

  /// Zeros, or null if the host has none to give.
  virtual std::shared_ptr<SharedMemory> make_shared_memory(std::size_t bytes) = 0;
  using ViewDone = std::function<void(std::shared_ptr<const MemoryView>)>;
  /// Returns false if nothing is offered at `path`. Otherwise `done` gets the view later, or null
  /// if its owner does not answer soon.
  virtual bool ask_for_view(const std::filesystem::path& path, ViewDone done) = 0;

  IoThresholds thresholds;
};

}  // namespace runnel
