#include "gateway/http_listener.h"

#include <list>
#include <thread>

#include "gateway/http_connection.h"
#include "stream/descriptor.h"
#include "stream/logging.h"
#include "stream/loop_thread.h"
#include "stream/tcp_socket.h"

namespace runnel::gateway {

using boost::asio::ip::tcp;

class HttpListener::Impl {
 public:
  Impl(const Address& wanted, std::optional<Tls> tls, Handler handler, StatusCounts& answers)
      : tls_{std::move(tls)}, handler_{std::move(handler)}, answers_{answers} {
    loop_->run([&] {
      address = listen_tcp(*loop_, wanted, [this](tcp::socket socket) { take(std::move(socket)); });
    });
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    loop_->stop();
    for (const Client& client : clients_) ::shutdown(client.fd.get(), SHUT_RD);
    clients_.clear();
  }

  Address address;

 private:
  struct Client {
    Descriptor fd;
    std::jthread thread;
  };

  void take(tcp::socket socket) {
    close_on_exec(socket.native_handle());
    socket.non_blocking(true);
    socket.set_option(tcp::no_delay{true});
    boost::system::error_code already_closed;
    const bool loopback = socket.remote_endpoint(already_closed).address().is_loopback();
    Descriptor fd{socket.release()};
    if (clients_.size() >= http_limits::connections) {
      constexpr std::string_view busy =
          "HTTP/1.1 503 Too Many Connections\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
      ++answers_[5];
      if (!tls_) ::send(fd.get(), busy.data(), busy.size(), MSG_NOSIGNAL);
      return;
    }
    std::list<Client> one(1);
    one.front().fd = std::move(fd);
    one.front().thread = std::jthread{[this, loopback, client = one.begin()] {
      serve(client->fd.get(), loopback);
      loop_->post([this, client] { clients_.erase(client); });
    }};
    clients_.splice(clients_.end(), one);
  }

  void serve(int fd, bool loopback) const try {
    Transport transport{fd, loopback, tls_};
    serve_connection(transport, handler_, answers_);
  } catch (const std::exception& error) {
    log(LogLevel::error, "an HTTP connection failed: {}", escape(error.what()));
  }

  const std::optional<Tls> tls_;
  const Handler handler_;
  StatusCounts& answers_;
  std::list<Client> clients_;
  std::unique_ptr<LoopThread> loop_ = LoopThread::start(IoBackend::pwrite);
};

HttpListener::HttpListener(const Address& address, std::optional<Tls> tls, Handler handler,
                           StatusCounts& answers)
    : impl_{std::make_unique<Impl>(address, std::move(tls), std::move(handler), answers)} {}
HttpListener::~HttpListener() = default;
Address HttpListener::address() const { return impl_->address; }

}  // namespace runnel::gateway
