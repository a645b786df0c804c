#pragma once

#include "gateway/net/stalls.h"
#include "stream/io/tls.h"
#include "stream/os/loop_thread.h"

namespace runnel::gateway {

/// Accepts connections, and serves each with a coroutine.
class Listener {
 public:
  using Serve = std::function<Async<>(Transport&, bool is_past_the_limit)>;
  static constexpr std::size_t max_connections = 16'384;

  /// Listens, or throws. Nothing is accepted until start().
  Listener(LoopThread& loop, const Address& address, const std::optional<Tls>& tls);
  ~Listener();

  [[nodiscard]] Address address() const;
  /// While one of the `budgets` is short, it closes the connections that have stalled.
  void start(Serve serve, Stalls::Budgets budgets = {});
  /// For the connections that come from now on.
  void use(const Tls& tls);
  /// Stops reading, and waits for the requests under way.
  Async<> close();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace runnel::gateway
