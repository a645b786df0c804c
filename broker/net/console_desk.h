#pragma once

#include <map>

#include "broker/common/model.h"
#include "stream/base/random.h"
#include "stream/protocol/messages.h"

namespace runnel::broker {

/// Gives out the console's sign-in links, so that a client needs only the native port for one.
class ConsoleDesk {
 public:
  using Send = std::function<void(ClientId, std::uint64_t request, wire::Message)>;
  explicit ConsoleDesk(Send send) : send_{std::move(send)} {}

  void serve(ClientId gateway, const wire::ServeConsoleT& console) { gateways_[gateway] = console; }
  void client_gone(ClientId client) { gateways_.erase(client); }
  void clear() { gateways_.clear(); }

  /// The gateway hears of it ahead of the caller.
  wire::ConsoleLinkT new_link(const Caller& caller) {
    if (gateways_.empty()) {
      throw Error{ErrorCode::conflict,
                  "the broker serves no console: start broker-server with --http HOST:PORT"};
    }
    const auto& [gateway, console] = *gateways_.begin();
    wire::ConsoleLinkT link{
        .address = console.address, .tls = console.tls, .code = random_secret()};
    send_(gateway, 0,
          wire::wrap(wire::ConsoleLinkT{
              .code = link.code, .user = caller.name, .fingerprint = caller.token.fingerprint}));
    return link;
  }

 private:
  Send send_;
  std::map<ClientId, wire::ServeConsoleT> gateways_;
};

}  // namespace runnel::broker
