#pragma once

#include "stream/address.h"
#include "stream/disk.h"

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

/// A byte stream. Its handlers never run inside a call to it, nor after close().
class Socket {
 public:
  virtual ~Socket() = default;

  virtual void start(std::function<void(std::string_view bytes)> on_bytes,
                     std::function<void(std::string_view reason)> on_end) = 0;
  virtual void send(std::string_view bytes) = 0;
  /// Drops what the kernel has not taken yet.
  virtual void close() = 0;
  [[nodiscard]] virtual std::size_t unsent_bytes() const = 0;
  [[nodiscard]] virtual std::string peer() const = 0;
};

/// Only the clocks, post() and after() may be used from other threads than the loop's own.
class EventLoop {
 public:
  virtual ~EventLoop() = default;

  [[nodiscard]] virtual Instant now() const = 0;
  [[nodiscard]] virtual Timestamp wall_time() const = 0;
  virtual void post(Task task) = 0;
  virtual void after(Duration delay, Task task) = 0;

  virtual void connect(const Address& address,
                       std::function<void(Result<std::shared_ptr<Socket>>)> done) = 0;
  /// Accepts connections for as long as the loop runs. Returns the address with its real port.
  virtual Address listen(const Address& address,
                         std::function<void(std::shared_ptr<Socket>)> on_accept) = 0;
  virtual Disk& disk() = 0;
};

}  // namespace runnel
