#pragma once

#include "queue/queues.h"

namespace runnel::queue {

/// Answers the calls that the broker passes on from QueueClients. The broker has checked their
/// rights.
class CallServer final : public Connection::Observer {
 public:
  /// Call it on the loop.
  static std::shared_ptr<CallServer> start(async::Clients& clients, Queues& queues);
  CallServer(async::Clients& clients, Queues& queues)
      : clients_{clients}, queues_{queues}, tasks_{clients.loop} {}

  /// Ends the waits, and lets the other calls finish.
  Async<> close();

  void on_connected() override;
  void on_push(wire::Message& message) override;
  void on_gave_up(const Error& error) override;

 private:
  void cancel_all();
  Async<> answer(wire::QueueCallT call, std::shared_ptr<async::Waiter> waiter);
  Async<wire::QueueAnswerT> run(const wire::QueueCallT& call, async::Waiter& waiter);
  Async<wire::QueueAnswerT> add(async::Admin& caller, const wire::QueueCallT& call);
  Async<wire::QueueAnswerT> take(const wire::QueueCallT& call, async::Waiter& waiter);
  Async<> settle(const wire::QueueCallT& call);

  async::Clients& clients_;
  Queues& queues_;
  async::TaskGroup tasks_;
  /// By ticket, of this connection's calls.
  std::map<std::uint64_t, std::shared_ptr<async::Waiter>> waiters_;
  bool closing_ = false;
};

}  // namespace runnel::queue
