#include <runnel/http_gateway.h>

#include "gateway/http/connection.h"
#include "gateway/net/listener.h"
#include "stream/base/logging.h"
#include "stream/os/tcp_acceptor.h"

namespace runnel {

class HttpStandby::Impl {
 public:
  Impl(const HttpOptions& options, std::function<std::string()> reason)
      : reason_{std::move(reason)},
        listener_{*loop_, open_acceptors(*loop_, Address::parse(options.listen)),
                  gateway::tls_for(options)},
        address_{listener_.address().to_string()} {
    loop_->run([this] {
      listener_.start([this](gateway::Transport& transport, bool is_past_the_limit) {
        return serve_connection(transport, handler_, answers_, is_past_the_limit);
      });
    });
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    close_or_log("the HTTP standby", [this] { async::run_and_wait(*loop_, listener_.close()); });
    loop_->stop();
  }

  [[nodiscard]] const std::string& address() const { return address_; }

 private:
  Async<gateway::Response> turn_away(gateway::Exchange& /*exchange*/) {
    co_return gateway::error_response(503, "the broker is " + reason_());
  }

  const std::function<std::string()> reason_;
  const std::unique_ptr<LoopThread> loop_ = LoopThread::start(IoBackend::pwrite);
  const gateway::Handler handler_ = std::bind_front(&Impl::turn_away, this);
  gateway::StatusCounts answers_{};
  gateway::Listener listener_;
  const std::string address_;
};

HttpStandby::HttpStandby(const HttpOptions& options, std::function<std::string()> reason)
    : impl_{std::make_unique<Impl>(options, std::move(reason))} {}
HttpStandby::~HttpStandby() = default;
const std::string& HttpStandby::address() const { return impl_->address(); }

}  // namespace runnel
