#include <runnel/kafka_gateway.h>

#include "gateway/kafka/session.h"
#include "gateway/net/listener.h"
#include "stream/base/logging.h"
#include "stream/base/small_files.h"
#include "stream/protocol/credentials.h"

namespace runnel {
namespace kafka {
namespace {

constexpr Duration tick_interval = 250ms;
constexpr int ticks_per_sweep = 8;
// As long as Kafka's own.
constexpr std::size_t cluster_id_bytes = 22;

/// The broker forgets the holds on groups with the connection.
class HoldKeeper final : public Connection::Observer {
 public:
  explicit HoldKeeper(const Coordinator& coordinator) : coordinator_{coordinator} {}
  void on_connected() override { coordinator_.count_all(); }

 private:
  const Coordinator& coordinator_;
};

// The same on each of a store's brokers, wherever they have mounted it.
std::string cluster_id_of(const std::filesystem::path& data_directory) {
  const std::string id = read_small_file(data_directory / store_id_file).value_or(data_directory);
  return fingerprint_of(id).substr(0, cluster_id_bytes);
}

KafkaOptions checked(KafkaOptions options) {
  if (!options.anonymous_user.empty()) check_user_name(options.anonymous_user);
  if (!options.advertise.empty() && Address::parse(options.advertise).port == 0)
    throw Error{ErrorCode::invalid_argument, "Kafka's clients cannot be sent to port 0"};
  return options;
}

}  // namespace

Services::Services(Client& client, const KafkaOptions& given)
    : options{checked(given)},
      clients{client.connection()},
      coordinator{
          [this](wire::HoldGroupT hold) { clients.connection.tell(wire::wrap(std::move(hold))); }},
      cluster{cluster_id_of(client.info().data_directory)} {}

}  // namespace kafka

class KafkaGateway::Impl {
 public:
  Impl(std::string_view broker, const ClientOptions& client, const KafkaOptions& options)
      : tls_{server_tls(Address::parse(options.listen), options.tls_certificate, options.tls_key,
                        options.no_tls)},
        client_{broker, gateway::gateway_options(client, "Kafka")},
        services_{client_, options},
        listener_{client_.loop(), Address::parse(options.listen), tls_},
        address_{listener_.address().to_string()} {
    client_.loop().run([this] {
      services_.visitors = std::make_unique<gateway::Visitors>(client_.connection());
      client_.connection().observe(holds_);
      tasks_.spawn(tick());
      listener_.start(std::bind_front(kafka::serve_connection, std::ref(services_)),
                      {&services_.clients.memory, &services_.uploads});
    });
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    close_or_log("the Kafka gateway", [this] { async::run_and_wait(client_.loop(), close()); });
    client_.loop().stop();
  }

  [[nodiscard]] const std::string& address() const { return address_; }

  void reload_certificate() {
    if (!tls_) return;
    const Tls renewed = renewed_tls(services_.options.tls_certificate, services_.options.tls_key);
    client_.loop().run([&] { listener_.use(renewed); });
  }

 private:
  Async<> tick() {
    for (std::uint64_t count = 1; !ticker_.cancelled(); ++count) {
      co_await ticker_.sleep_for(kafka::tick_interval);
      services_.coordinator.tick(client_.loop().now());
      if (count % kafka::ticks_per_sweep != 0) continue;
      services_.topics.sweep();
      services_.batches.sweep();
      services_.intake.unpacked = {};
    }
  }

  Async<> close() {
    ticker_.cancel();
    services_.coordinator.close();
    co_await listener_.close();
    co_await tasks_.join();
    co_await services_.clients.close();
  }

  const std::optional<Tls> tls_;
  Client client_;
  kafka::Services services_;
  const std::shared_ptr<kafka::HoldKeeper> holds_ =
      std::make_shared<kafka::HoldKeeper>(services_.coordinator);
  async::Waiter ticker_;
  async::TaskGroup tasks_{services_.clients.loop};
  gateway::Listener listener_;
  const std::string address_;
};

KafkaGateway::KafkaGateway(std::string_view broker, const ClientOptions& client,
                           const KafkaOptions& options)
    : impl_{std::make_unique<Impl>(broker, client, options)} {}
KafkaGateway::~KafkaGateway() = default;

void KafkaGateway::check(const KafkaOptions& options) {
  const Address address = Address::parse(kafka::checked(options).listen);
  const auto loop = LoopThread::start(IoBackend::pwrite);
  const gateway::Listener listener{
      *loop, address,
      server_tls(address, options.tls_certificate, options.tls_key, options.no_tls)};
}

const std::string& KafkaGateway::address() const { return impl_->address(); }
void KafkaGateway::reload_certificate() { impl_->reload_certificate(); }

}  // namespace runnel
