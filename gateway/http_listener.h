#pragma once

#include "gateway/exchange.h"
#include "stream/tls.h"

namespace runnel::gateway {

/// Accepts connections, and gives each a thread, since the client API that handlers use blocks.
class HttpListener {
 public:
  HttpListener(const Address& address, std::optional<Tls> tls, Handler handler,
               StatusCounts& answers);
  /// Stops reading, and waits for the requests under way.
  ~HttpListener();

  [[nodiscard]] Address address() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace runnel::gateway
