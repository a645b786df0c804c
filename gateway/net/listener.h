#pragma once

#include "gateway/net/transport.h"

namespace runnel::gateway {

/// The TLS that a gateway's options ask for, if any. Throws as server_tls() does.
std::optional<Tls> tls_for(const auto& options) {
  return server_tls(Address::parse(options.listen), options.tls_certificate, options.tls_key,
                    options.no_tls);
}

/// Accepts connections, and serves each with a coroutine.
class Listener {
 public:
  using Serve = std::function<Async<>(Transport&, bool is_past_the_limit)>;
  static constexpr std::size_t max_connections = 16'384;

  /// Nothing is accepted until start().
  Listener(EventLoop& loop, Acceptors acceptors, std::optional<Tls> tls);

  [[nodiscard]] Address address() const { return acceptors_.front()->address(); }
  /// While one of the `budgets` is short, it closes the connections that have stalled.
  void start(Serve serve, Stalls::Budgets budgets = {});
  /// For the connections that come from now on.
  void use(const Tls& tls) { tls_ = tls; }
  /// Stops reading, and waits for the requests under way.
  Async<> close();

 private:
  Async<> accept(Acceptor& acceptor);
  Async<> attend(std::shared_ptr<PulledSocket> socket);

  EventLoop& loop_;
  const Acceptors acceptors_;
  std::optional<Tls> tls_;
  const std::size_t max_served_;
  Serve serve_;
  async::LinkedList<Transport> transports_;
  std::size_t served_ = 0;
  /// The connections that were let in only to be told of the limit.
  std::size_t past_the_limit_ = 0;
  async::WaitList room_;
  bool is_closed_ = false;
  Stalls stalls_;
  async::TaskGroup tasks_;
};

}  // namespace runnel::gateway
