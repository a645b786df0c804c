#include <runnel/broker_server.h>

#include <mutex>

#include "broker/commit_loop.h"
#include "broker/common/limits.h"
#include "broker/directory/backup_directory.h"
#include "broker/directory/catalog_directory.h"
#include "broker/directory/cold_owner.h"
#include "broker/directory/data_directory.h"
#include "broker/directory/witness_file.h"
#include "broker/journal/leaving.h"
#include "broker/journal/postgres_journal.h"
#include "broker/log/topics.h"
#include "broker/net/relay.h"
#include "broker/s3/s3_store.h"
#include "stream/base/logging.h"
#include "stream/base/temporary_directory.h"
#include "stream/io/tls.h"
#include "stream/os/file_systems.h"
#include "stream/os/loop_thread.h"
#include "stream/protocol/credentials.h"

namespace runnel {
namespace {

std::string tls_refusal() {
  const Error refusal{ErrorCode::protocol, "the broker requires TLS, and this client has it off"};
  return std::string{wire::preamble} + wire::encode(0, wire::wrap(to_wire(refusal)));
}

std::optional<broker::S3Target> cold_target_of(const BrokerOptions& options) {
  if (options.cold_cache_bytes < broker::limits::least_cold_cache_bytes)
    throw Error{ErrorCode::invalid_argument, "`cold_cache_bytes` must be at least 16 MiB"};
  if (!options.cold_store.empty()) return broker::S3Target::of(options.cold_store);
  if (options.adopt_cold_store || options.topic_defaults.cold_after > 0ms) {
    throw Error{ErrorCode::invalid_argument,
                "`adopt_cold_store` and a default `cold_after` need `cold_store`"};
  }
  return std::nullopt;
}

broker::Config config_of(const BrokerOptions& options, const broker::DataDirectory& directory) {
  return {.data_directory = directory.path(),
          .catalog_directory = directory.catalog_path(),
          .token = directory.token(),
          .run_id = directory.run_id(),
          .session_timeout = options.session_timeout,
          .max_topics = options.max_topics,
          .max_groups = options.max_groups,
          .max_connections = options.max_connections,
          .shared_file_system = network_file_system(directory.path()).has_value(),
          .topic_defaults = options.topic_defaults,
          .auto_create = options.auto_create,
          .max_bytes = options.max_bytes,
          .log_changes = options.log_changes,
          .has_had_run = [&directory](std::string_view run) { return directory.has_had_run(run); }};
}

}  // namespace

class BrokerServer::Impl {
 public:
  explicit Impl(const BrokerOptions& options,
                std::unique_ptr<TemporaryDirectory> temporary = nullptr)
      : options_{options}, temporary_{std::move(temporary)} {
    const Address wanted = Address::parse(options.listen);
    if (options.session_timeout < 100ms || options.session_timeout > 24h) {
      throw Error{ErrorCode::invalid_argument,
                  "the session time-out must be from 100 ms to 24 hours"};
    }
    broker::check_settings(*to_wire(options.topic_defaults));
    tls_ = server_tls(wanted, options.tls_certificate, options.tls_key, options.no_tls);
    given_token_ = given_token(options.token_file);
    if (options.journal.empty() && !options.journal_safe_without.empty() && !options.leave_journal)
      throw Error{ErrorCode::invalid_argument, "`journal_safe_without` needs `journal`"};
    const auto journal = options.journal.empty()
                             ? nullptr
                             : broker::postgres_journal(options.journal, options.session_timeout,
                                                        options.journal_safe_without);
    const std::optional<broker::S3Target> cold_target = cold_target_of(options);
    broker::check_catalog_directory(options);
    loop_ = LoopThread::start(options.io_backend);
    relay_loop_ = LoopThread::start(options.io_backend);
    directory_.emplace(options, given_token_);
    local_options_ = {.io_backend = options.io_backend,
                      .data_directory = directory_->path(),
                      .access = Access::direct,
                      .token_file = directory_->path() / token_file,
                      .encryption = Encryption::none};
    // The gateways of a deposed leader must not take long to end.
    if (journal) local_options_.reconnect_timeout = 2s;
    broker::Config config = config_of(options, *directory_);
    config.witness = &witness_.emplace(config.catalog_directory).witness();
    if (temporary_) {
      // Its store goes with it, and /dev/shm is often small.
      witness_->remove();
      config.thresholds = {
          .ballast_bytes = 128_KiB, .reserved_log_bytes = 0, .log_pages_per_fold = 200};
    }
    config.journal = journal;
    try {
      broker::turn_backup_into_store(loop_->disk(), config.data_directory,
                                     config.catalog_directory);
      if (options.leave_journal) {
        broker::leave_journal(config, loop_->disk());
        config.journal = nullptr;
      }
      if (cold_target) config.cold = open_cold_store(*cold_target, config);
      relay_.emplace(config, *relay_loop_);
      loop_->run([&] { config.journal ? stand_by(config, wanted) : serve(config, wanted); });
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
    Result<> stopped;
    try {
      loop_->run([this] { commit_loop_->stop(); });
      witness_->remove();
    } catch (const Error& error) {
      stopped = tl::unexpected{error};
    }
    release();
    or_throw(std::move(stopped));
  }

  void reload_certificate() {
    if (options_.tls_key.empty() || !loop_) return;
    const Tls renewed = renewed_tls(options_.tls_certificate, options_.tls_key);
    loop_->run([&] { tls_ = renewed; });
  }

  void reload_token() {
    if (!loop_) return;
    const std::string token = given_token(options_.token_file);
    loop_->run([&] {
      broker::DataDirectory::check_token(token);
      given_token_ = token;
      if (standing().reason.empty() && directory_->change_token(token))
        commit_loop_->change_token(directory_->token());
    });
  }

  [[nodiscard]] Standing standing() const {
    const std::lock_guard lock{standing_mutex_};
    return standing_;
  }

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] const std::string& local_address() const { return local_address_; }
  [[nodiscard]] const ClientOptions& local_options() const { return local_options_; }

 private:
  std::shared_ptr<broker::ColdStore> open_cold_store(const broker::S3Target& target,
                                                     const broker::Config& config) {
    const broker::ColdStore::Settings settings{
        target.location, broker::cold_owner(config.data_directory, config.shared_file_system),
        options_.adopt_cold_store, options_.cold_cache_bytes};
    s3_ = broker::S3Store::open(target);
    return cold_ = std::make_shared<broker::ColdStore>(s3_, settings);
  }

  void serve(const broker::Config& config, const Address& wanted) {
    commit_loop_.emplace(config, *loop_, *relay_);
    listen(wanted);
    announce();
    report({.tenure = 1});
  }

  void stand_by(broker::Config config, const Address& wanted) {
    config.has_the_catalog =
        broker::has_the_catalog(config.data_directory, config.catalog_directory);
    config.claim_directory = [this](broker::Config& claimed) {
      read_token_again();
      directory_->claim(given_token_);
      claimed.token = directory_->token();
      claimed.run_id = directory_->run_id();
      announce();
    };
    config.report_standing = std::bind_front(&Impl::report, this);
    commit_loop_.emplace(config, *loop_, *relay_);
    listen(wanted);
    commit_loop_->stand_by();
  }

  // It may have been replaced with a SIGHUP to the last leader alone. A pipe is read only once.
  void read_token_again() try {
    if (!std::filesystem::is_regular_file(given_token_file(options_.token_file))) return;
    const std::string token = given_token(options_.token_file);
    broker::DataDirectory::check_token(token);
    given_token_ = token;
  } catch (const std::exception& error) {
    log(LogLevel::error, "the old token stays: {}", error.what());
  }

  void announce() {
    broker::pair_directories(directory_->path(), directory_->catalog_path());
    directory_->announce(local_address_);
  }

  void report(const Standing& standing) {
    {
      const std::lock_guard lock{standing_mutex_};
      if (std::exchange(standing_, standing) == standing) return;
    }
    if (options_.on_standing) options_.on_standing(standing);
  }

  void listen(const Address& wanted) {
    const auto accept = [this](std::shared_ptr<Socket> socket) {
      commit_loop_->accept(std::move(socket));
    };
    const auto accept_tls = [this, accept,
                             refusal = tls_refusal()](std::shared_ptr<Socket> socket) {
      accept(tls_->accept(std::move(socket), refusal));
    };
    address_ =
        (tls_ ? loop_->listen(wanted, accept_tls) : loop_->listen(wanted, accept)).to_string();
    // Maintenance tools and gateways know neither the certificate's host name nor its authority.
    local_address_ = tls_ ? loop_->listen({"127.0.0.1", 0}, accept).to_string() : address_;
  }

  void release() {
    if (s3_) s3_->cancel();
    loop_->stop();
    relay_loop_->stop();
    if (s3_) s3_->stop();
    commit_loop_.reset();
    relay_.reset();
    loop_.reset();
    relay_loop_.reset();
    witness_.reset();
    directory_.reset();
    temporary_.reset();
  }

  const BrokerOptions options_;
  std::optional<Tls> tls_;
  std::unique_ptr<TemporaryDirectory> temporary_;
  std::shared_ptr<broker::S3Store> s3_;
  std::shared_ptr<broker::ColdStore> cold_;
  std::unique_ptr<LoopThread> loop_;
  std::unique_ptr<LoopThread> relay_loop_;
  std::optional<broker::DataDirectory> directory_;
  std::optional<broker::WitnessFile> witness_;
  std::optional<broker::Relay> relay_;
  std::optional<broker::CommitLoop> commit_loop_;
  std::string address_;
  std::string local_address_;
  ClientOptions local_options_;
  std::string given_token_;
  mutable std::mutex standing_mutex_;
  Standing standing_;
};

BrokerServer::BrokerServer(const BrokerOptions& options) : impl_{std::make_unique<Impl>(options)} {}
BrokerServer::BrokerServer(std::unique_ptr<Impl> impl) : impl_{std::move(impl)} {}
BrokerServer::BrokerServer(BrokerServer&& other) noexcept = default;
BrokerServer& BrokerServer::operator=(BrokerServer&& other) noexcept = default;
BrokerServer::~BrokerServer() = default;

BrokerServer BrokerServer::in_memory() {
  broker::remove_abandoned_stores("/dev/shm", "runnel-in-memory-");
  auto directory = std::make_unique<TemporaryDirectory>("/dev/shm", "runnel-in-memory");
  const BrokerOptions options{.data_directory = directory->path(), .listen = "127.0.0.1:0"};
  return BrokerServer{std::make_unique<Impl>(options, std::move(directory))};
}

const std::string& BrokerServer::address() const { return impl_->address(); }
const std::filesystem::path& BrokerServer::data_directory() const {
  return local_options().data_directory;
}
const std::string& BrokerServer::local_address() const { return impl_->local_address(); }
const ClientOptions& BrokerServer::local_options() const { return impl_->local_options(); }
Standing BrokerServer::standing() const { return impl_->standing(); }
void BrokerServer::reload_certificate() { impl_->reload_certificate(); }
void BrokerServer::reload_token() { impl_->reload_token(); }
void BrokerServer::stop() { impl_->stop(); }

}  // namespace runnel
