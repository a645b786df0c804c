#include <runnel/kafka_gateway.h>

#include "gateway/kafka/server.h"
#include "stream/base/logging.h"
#include "stream/base/small_files.h"
#include "stream/client.h"
#include "stream/os/tcp_acceptor.h"
#include "stream/protocol/credentials.h"

namespace runnel {
namespace {

// Kafka's own cluster ids have this length.
constexpr std::size_t cluster_id_bytes = 22;

// All of a store's brokers must give the same id, wherever they have mounted the store.
std::string cluster_id_of(const std::filesystem::path& data_directory) {
  const std::string id = read_small_file(data_directory / store_id_file).value_or(data_directory);
  return fingerprint_of(id).substr(0, cluster_id_bytes);
}

/// Throws unless the options are valid. Returns the TLS that they ask for, if any.
std::optional<Tls> check_options(const KafkaOptions& options) {
  if (!options.anonymous_user.empty()) check_user_name(options.anonymous_user);
  if (!options.advertise.empty() && Address::parse(options.advertise).port == 0)
    throw Error{ErrorCode::invalid_argument, "Kafka's clients cannot be sent to port 0"};
  return gateway::tls_for(options);
}

}  // namespace

class KafkaGateway::Impl {
 public:
  Impl(std::string_view broker, const ClientOptions& client, const KafkaOptions& options)
      : options_{options},
        tls_{check_options(options)},
        client_{broker, gateway::gateway_options(client, "Kafka")} {
    Acceptors acceptors = open_acceptors(client_.loop(), Address::parse(options.listen));
    address_ = acceptors.front()->address().to_string();
    const kafka::Settings settings{options, cluster_id_of(client_.info().data_directory)};
    client_.loop().run([&] {
      server_ = std::make_unique<kafka::Server>(client_.connection(), settings,
                                                std::move(acceptors), tls_);
    });
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    close_or_log("the Kafka gateway",
                 [this] { async::run_and_wait(client_.loop(), server_->close()); });
    client_.loop().stop();
  }

  [[nodiscard]] const std::string& address() const { return address_; }

  void reload_certificate() {
    if (!tls_) return;
    const Tls renewed = renewed_tls(options_.tls_certificate, options_.tls_key);
    client_.loop().run([&] { server_->use(renewed); });
  }

 private:
  const KafkaOptions options_;
  const std::optional<Tls> tls_;
  Client client_;
  std::string address_;
  std::unique_ptr<kafka::Server> server_;
};

KafkaGateway::KafkaGateway(std::string_view broker, const ClientOptions& client,
                           const KafkaOptions& options)
    : impl_{std::make_unique<Impl>(broker, client, options)} {}
KafkaGateway::~KafkaGateway() = default;

void KafkaGateway::check(const KafkaOptions& options) {
  check_options(options);
  const auto loop = LoopThread::start(IoBackend::pwrite);
  open_acceptors(*loop, Address::parse(options.listen));
}

const std::string& KafkaGateway::address() const { return impl_->address(); }
void KafkaGateway::reload_certificate() { impl_->reload_certificate(); }

}  // namespace runnel
