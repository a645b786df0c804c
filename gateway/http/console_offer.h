#pragma once

#include "gateway/http/guard.h"
#include "stream/protocol/channel.h"

namespace runnel::gateway {

/// Tells the broker where the console is, and the guard of the links that the broker gives out.
class ConsoleOffer final : public Channel::Observer {
 public:
  ConsoleOffer(Channel& channel, Guard& guard, wire::ServeConsoleT console)
      : channel_{channel}, guard_{guard}, console_{std::move(console)} {}

  void on_connected() override { channel_.tell(wire::wrap(console_)); }

  void on_push(wire::Message& message) override {
    if (const auto* const link = message.AsConsoleLink())
      guard_.expect_code(link->code, {link->user, link->fingerprint});
  }

 private:
  Channel& channel_;
  Guard& guard_;
  wire::ServeConsoleT console_;
};

}  // namespace runnel::gateway
