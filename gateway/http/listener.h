#pragma once

#include "gateway/http/connection.h"
#include "stream/io/tls.h"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming)
}

namespace runnel::gateway {

/// Accepts connections, and serves each with a coroutine.
class Listener {
 public:
  /// Listens, or throws. Nothing is accepted until start().
  Listener(boost::asio::io_context& context, const Address& address, const std::optional<Tls>& tls,
           StatusCounts& answers);
  ~Listener();

  [[nodiscard]] Address address() const;
  void start(Handler handler);
  /// For the connections that come from now on.
  void use(const Tls& tls);
  /// Stops reading, and waits for the requests under way.
  Async<> close();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace runnel::gateway
