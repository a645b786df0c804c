#pragma once

#include <functional>
#include <map>

#include "broker/common/config.h"
#include "broker/common/model.h"
#include "stream/io/pace.h"
#include "stream/protocol/messages.h"

namespace runnel::broker {

/// Passes clients' calls on work queues to the client that serves them, and its answers back.
class QueueDesk {
 public:
  /// Request 0 makes it a push.
  using Send = std::function<void(ClientId client, std::uint64_t request, wire::Message)>;

  QueueDesk(const Config& config, EventLoop& loop, Send send)
      : config_{config}, loop_{loop}, send_{std::move(send)} {}

  /// It takes over from any earlier server.
  void serve(ClientId server);
  /// Throws limit_exceeded if too much is waiting.
  void call(ClientId client, std::uint64_t request, const User& user, const std::string& address,
            wire::QueueCallT call);
  void answer(ClientId server, wire::QueueAnswerT answer);
  void client_gone(ClientId client);
  void tick();
  /// Every connection has been closed.
  void clear();

 private:
  struct Ticket {
    ClientId client{};
    std::uint64_t request = 0;
    UserId user{};
    std::string queue;
    std::uint64_t bytes_per_second = 0;
    std::size_t bytes = 0;
    std::int64_t ticks_unserved = 0;
  };
  using Tickets = std::map<std::uint64_t, Ticket>;

  void cancel(ClientId client, std::uint64_t request);
  /// Ends the call's wait, or gives back the leases that it has got.
  void cancel_at_server(Tickets::iterator ticket, std::vector<wire::QueueLease> leases = {});
  void pass_on();
  void lose_server();
  Tickets::iterator end(Tickets::iterator ticket);
  Tickets::iterator fail(Tickets::iterator ticket, const Error& error);

  const Config& config_;
  EventLoop& loop_;
  const Send send_;
  ClientId server_ = nobody;
  std::uint64_t last_ticket_ = 0;
  Tickets tickets_;
  /// The calls that the server has not been sent yet, by ticket.
  std::map<std::uint64_t, wire::QueueCallT> waiting_;
  struct Load {
    std::size_t bytes = 0;
    Pace pace;
  };
  std::map<UserId, Load> loads_;
  std::size_t bytes_ = 0;
  std::size_t bytes_at_server_ = 0;
};

}  // namespace runnel::broker
