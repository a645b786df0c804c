#include "gateway/net/listener.h"

#include <boost/asio/ssl/context.hpp>
#include <set>

#include "gateway/net/transport.h"
#include "stream/base/descriptor.h"
#include "stream/base/logging.h"
#include "stream/os/tcp_endpoints.h"
#include "stream/os/tcp_socket.h"

namespace runnel::gateway {

namespace asio = boost::asio;
using asio::ip::tcp;

class Listener::Impl {
 public:
  Impl(LoopThread& loop, const Address& wanted, const std::optional<Tls>& tls)
      : loop_{loop},
        acceptors_{listen_on_each(loop.context(), wanted)},
        address_{address_of(acceptors_.front().local_endpoint())},
        tasks_{loop} {
    if (tls) use(*tls);
  }

  // A connection keeps the context that it began with alive.
  void use(const Tls& tls) {
    if (SSL_CTX_up_ref(tls.context()) != 1) throw std::bad_alloc{};
    tls_.emplace(tls.context());
  }

  [[nodiscard]] const Address& address() const { return address_; }

  void start(Serve serve, Stalls::Budgets budgets) {
    serve_ = std::move(serve);
    tasks_.spawn(stalls_.run(std::move(budgets)));
    for (tcp::acceptor& acceptor : acceptors_) tasks_.spawn(accept(acceptor));
  }

  Async<> close() {
    for (tcp::acceptor& acceptor : acceptors_) {
      // Closing would not free the port while a forked child has the socket too.
      ::shutdown(acceptor.native_handle(), SHUT_RDWR);
      acceptor.close();
    }
    room_.notify_all();
    stalls_.stop();
    for (const auto* transports : {&served_, &past_the_limit_}) {
      for (const auto& transport : *transports) transport->stop();
    }
    co_await tasks_.join();
  }

 private:
  using Transports = std::set<std::shared_ptr<Transport>>;

  Async<> accept(tcp::acceptor& acceptor) {
    async::Waiter sleeper;
    while (acceptor.is_open()) {
      if (served_.size() >= max_served_ && past_the_limit_.size() >= max_served_ / 16 + 1) {
        // The kernel keeps the others in line.
        co_await room_.wait();
        continue;
      }
      boost::system::error_code error;
      tcp::socket socket = co_await acceptor.async_accept(noting(error));
      if (!acceptor.is_open()) break;
      if (!error) {
        take(std::move(socket));
        continue;
      }
      // Most likely out of descriptors, where trying again at once would spin.
      log(LogLevel::warning, "cannot accept a connection: {}", error.message());
      co_await sleeper.sleep_for(250ms);
    }
  }

  void take(tcp::socket socket) {
    close_on_exec(socket.native_handle());
    const auto transport =
        std::make_shared<Transport>(loop_, std::move(socket), tls_ ? &*tls_ : nullptr, stalls_);
    Transports& kind = served_.size() < max_served_ ? served_ : past_the_limit_;
    kind.insert(transport);
    tasks_.spawn(attend(transport, kind));
  }

  Async<> attend(std::shared_ptr<Transport> transport, Transports& kind) {
    try {
      co_await serve_(*transport, &kind == &past_the_limit_);
    } catch (const std::exception& error) {
      log(LogLevel::error, "a connection failed: {}", escape(error.what()));
    }
    kind.erase(transport);
    room_.notify_all();
  }

  EventLoop& loop_;
  std::vector<tcp::acceptor> acceptors_;
  const Address address_;
  std::optional<asio::ssl::context> tls_;
  /// The rest of the process needs files too.
  const std::size_t max_served_ = std::min(max_connections, open_file_limit() / 8 * 5);
  Serve serve_;
  Transports served_;
  Transports past_the_limit_;
  async::WaitList room_;
  Stalls stalls_;
  async::TaskGroup tasks_;
};

Listener::Listener(LoopThread& loop, const Address& address, const std::optional<Tls>& tls)
    : impl_{std::make_unique<Impl>(loop, address, tls)} {}
Listener::~Listener() = default;
Address Listener::address() const { return impl_->address(); }
void Listener::start(Serve serve, Stalls::Budgets budgets) {
  impl_->start(std::move(serve), std::move(budgets));
}
void Listener::use(const Tls& tls) { impl_->use(tls); }
Async<> Listener::close() { return impl_->close(); }

}  // namespace runnel::gateway
