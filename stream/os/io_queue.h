#pragma once

#include "stream/os/loop_thread.h"

namespace runnel {

/// One system call on a file.
struct IoRequest {
  enum class Kind : std::uint8_t { read, write, sync, start_writeback };
  Kind kind = Kind::sync;
  int fd = -1;
  std::uint64_t position = 0;
  std::span<char> bytes{};
};

/// The part of LocalDisk that differs between io_uring and pwrite.
class IoQueue {
 public:
  /// Gets the call's result, or minus errno.
  using Done = std::function<void(long result)>;

  virtual ~IoQueue() = default;
  virtual void submit(const IoRequest& request, Done done) = 0;
  /// Waits until the kernel uses no request's memory, and runs no callback.
  virtual void drain() {}
};

/// For the loop's thread. Throws io_error if the kernel refuses io_uring or is older than 5.6.
std::unique_ptr<IoQueue> make_uring_queue(LoopThread& loop);

}  // namespace runnel
