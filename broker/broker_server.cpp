#include <runnel/broker_server.h>

#include "broker/broker_core.h"
#include "broker/data_directory.h"
#include "stream/logging.h"
#include "stream/loop_thread.h"
#include "stream/temporary_directory.h"

namespace runnel {

class BrokerServer::Impl {
 public:
  explicit Impl(const BrokerOptions& options,
                std::unique_ptr<TemporaryDirectory> temporary = nullptr)
      : temporary_{std::move(temporary)} {
    const Address wanted = Address::parse(options.listen);
    if (options.session_timeout < 100ms || options.session_timeout > 24h) {
      throw Error{ErrorCode::invalid_argument,
                  "the session time-out must be from 100 ms to 24 hours"};
    }
    loop_ = LoopThread::start(options.io_backend);
    directory_.emplace(options.data_directory, options.share_with_group);
    path_ = directory_->path();
    const broker::Config config{path_,
                                directory_->token(),
                                directory_->run_id(),
                                broker::read_boot_id(),
                                options.session_timeout,
                                options.max_topics,
                                options.max_groups,
                                options.max_connections};
    try {
      loop_->run([&] {
        core_.emplace(config, *loop_);
        const auto accept = [this](std::shared_ptr<Socket> socket) {
          core_->accept(std::move(socket));
        };
        address_ = loop_->listen(wanted, accept).to_string();
        directory_->announce(address_);
      });
    } catch (const Error&) {
      release();
      throw;
    }
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    close_or_log("the broker", [this] { stop(); });
  }

  void stop() {
    if (!loop_) return;
    Status failure;
    try {
      loop_->run([this] { core_->stop(); });
    } catch (const Error& error) {
      failure = error;
    }
    release();
    if (failure) throw Error{*failure};
  }

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  void release() {
    loop_->stop();
    core_.reset();
    loop_.reset();
    directory_.reset();
    temporary_.reset();
  }

  std::unique_ptr<TemporaryDirectory> temporary_;
  std::unique_ptr<LoopThread> loop_;
  std::optional<broker::DataDirectory> directory_;
  std::optional<broker::BrokerCore> core_;
  std::filesystem::path path_;
  std::string address_;
};

BrokerServer::BrokerServer(const BrokerOptions& options) : impl_{std::make_unique<Impl>(options)} {}
BrokerServer::BrokerServer(std::unique_ptr<Impl> impl) : impl_{std::move(impl)} {}
BrokerServer::BrokerServer(BrokerServer&& other) noexcept = default;
BrokerServer& BrokerServer::operator=(BrokerServer&& other) noexcept = default;
BrokerServer::~BrokerServer() = default;

BrokerServer BrokerServer::in_memory() {
  auto directory = std::make_unique<TemporaryDirectory>("/dev/shm", "runnel");
  const BrokerOptions options{.data_directory = directory->path(), .listen = "127.0.0.1:0"};
  return BrokerServer{std::make_unique<Impl>(options, std::move(directory))};
}

const std::string& BrokerServer::address() const { return impl_->address(); }
const std::filesystem::path& BrokerServer::data_directory() const { return impl_->path(); }
void BrokerServer::stop() { impl_->stop(); }

}  // namespace runnel
