#pragma once

#include <cstddef>

#include "stream/io/event_loop.h"

namespace runnel {

/// A Socket that can leave bytes with the kernel, which in turn makes the peer wait.
class ReadLimit {
 public:
  virtual ~ReadLimit() = default;
  /// From now on each read takes about `bytes` at most. With 0 nothing more is read, so the end of
  /// the connection goes unseen too.
  virtual void limit_reads(std::size_t bytes) = 0;
};

/// A simulated socket has no kernel behind it, and goes on delivering.
inline void limit_reads_of(Socket& socket, std::size_t bytes) {
  if (auto* const limit = dynamic_cast<ReadLimit*>(&socket)) limit->limit_reads(bytes);
}

}  // namespace runnel
