#pragma once

#include <runnel/udp_gateway.h>

#include <mutex>

#include "stream/base/logging.h"

namespace runnel::gateway {

/// Counts what becomes of datagrams. Any thread may call it.
class UdpTally {
 public:
  void stored(std::uint64_t count) {
    const std::lock_guard lock{mutex_};
    counts_.stored += count;
  }
  void lost(std::uint64_t UdpCounts::* how, std::uint64_t count, std::string why) {
    const std::lock_guard lock{mutex_};
    counts_.*how += count;
    latest_ = std::move(why);
  }
  [[nodiscard]] UdpCounts counts() const {
    const std::lock_guard lock{mutex_};
    return counts_;
  }

  /// Logs one line, if anything was lost since the last.
  void report() {
    std::unique_lock lock{mutex_};
    const UdpCounts now = counts_;
    const std::string why = std::exchange(latest_, {});
    lock.unlock();
    if (why.empty()) return;
    log(LogLevel::warning, "UDP datagrams so far: {} malformed, {} refused, {} dropped; last: {}",
        now.malformed, now.refused, now.dropped, why);
  }

 private:
  mutable std::mutex mutex_;
  UdpCounts counts_;
  std::string latest_;
};

}  // namespace runnel::gateway
