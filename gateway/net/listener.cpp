#include "gateway/net/listener.h"

#include "stream/base/descriptor.h"
#include "stream/base/logging.h"

namespace runnel::gateway {

Listener::Listener(EventLoop& loop, Acceptors acceptors, std::optional<Tls> tls)
    : loop_{loop},
      acceptors_{std::move(acceptors)},
      tls_{std::move(tls)},
      // The rest of the process needs files too.
      max_served_{std::min(max_connections, open_file_limit() / 8 * 5)},
      tasks_{loop} {}

void Listener::start(Serve serve, Stalls::Budgets budgets) {
  serve_ = std::move(serve);
  tasks_.spawn(stalls_.run(std::move(budgets)));
  for (const auto& acceptor : acceptors_) tasks_.spawn(accept(*acceptor));
}

Async<> Listener::close() {
  is_closed_ = true;
  for (const auto& acceptor : acceptors_) acceptor->close();
  room_.notify_all();
  stalls_.stop();
  for (Transport& transport : transports_) transport.stop();
  co_await tasks_.join();
}

Async<> Listener::accept(Acceptor& acceptor) {
  async::Waiter sleeper;
  while (!is_closed_) {
    if (served_ >= max_served_ && past_the_limit_ >= max_served_ / 16 + 1) {
      // Further connections wait in the kernel's backlog.
      co_await room_.wait();
      continue;
    }
    const async::Completion<Acceptor::Accepted> came;
    acceptor.accept([came](Acceptor::Accepted accepted) { came(std::move(accepted)); });
    Acceptor::Accepted accepted = co_await came.result();
    if (is_closed_) break;
    if (accepted) {
      tasks_.spawn(attend(std::move(accepted.value())));
      continue;
    }
    // The process is most likely out of descriptors, so trying again at once would spin.
    log(LogLevel::warning, "cannot accept a connection: {}", accepted.error().what());
    co_await sleeper.sleep_for(250ms);
  }
}

Async<> Listener::attend(std::shared_ptr<PulledSocket> socket) {
  Transport transport{loop_, std::move(socket), tls_, stalls_};
  transports_.push_back(transport);
  const bool is_past_the_limit = served_ >= max_served_;
  std::size_t& count = is_past_the_limit ? past_the_limit_ : served_;
  ++count;
  std::exception_ptr failure;
  try {
    co_await serve_(transport, is_past_the_limit);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  --count;
  room_.notify_all();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace runnel::gateway
