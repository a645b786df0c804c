#include "tools/front_ends.h"

#include <unistd.h>

#include <thread>

#include "stream/base/address.h"
#include "stream/base/logging.h"
#include "stream/protocol/console_link.h"
#include "tools/cli/output.h"

namespace runnel::tools {
namespace {

/// A port that was picked once stays.
void keep_port(std::string& wanted, const std::string& taken) {
  wanted = Address{Address::parse(wanted).host, Address::parse(taken).port}.to_string();
}

void announce(std::string_view addresses) try { print(addresses); } catch (const OutputClosed&) {
  // Whoever read the first lines need not stay for a take-over.
  return;
}

}  // namespace

FrontEnds::FrontEnds(const BrokerServer& broker, FrontEndOptions options)
    : broker_{broker}, options_{std::move(options)} {
  if (!options_.kafka.has_standbys) return;
  // A take-over is too late to learn that a port is taken.
  if (!options_.udp.listen.empty()) UdpGateway::check(options_.udp);
  if (!options_.kafka.listen.empty()) KafkaGateway::check(options_.kafka);
  if (options_.http.tls_key.empty()) return;
  options_.http.tls_certificate = options_.kafka.tls_certificate =
      tls_files_.emplace_back(options_.http.tls_certificate).path();
  options_.http.tls_key = options_.kafka.tls_key =
      tls_files_.emplace_back(options_.http.tls_key).path();
}

bool FrontEnds::follow_broker() {
  const std::uint64_t tenure = broker_.standing().tenure;
  if (tenure == tenure_) return true;
  stop();
  try {
    tenure == 0 ? stand_by() : start();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::broker_unavailable) throw;
    log(LogLevel::warning, "the gateways cannot start yet: {}", error.what());
    tenure_.reset();
    return false;
  }
  tenure_ = tenure;
  return true;
}

void FrontEnds::start() {
  const std::string& broker = broker_.local_address();
  const ClientOptions& client = broker_.local_options();
  std::string addresses = "listening on " + broker_.address() + '\n';
  if (!options_.udp.listen.empty()) {
    keep_port(options_.udp.listen, udp_.emplace(broker, client, options_.udp).address());
    addresses += "UDP on " + udp_->address() + '\n';
    options_.http.udp_counts = [&udp = *udp_] { return udp.counts(); };
  }
  if (!options_.kafka.listen.empty()) {
    keep_port(options_.kafka.listen, kafka_.emplace(broker, client, options_.kafka).address());
    addresses += "Kafka on " + kafka_->address() + '\n';
  }
  if (!options_.http.listen.empty()) {
    keep_port(options_.http.listen, http_.emplace(broker, client, options_.http).address());
    // Any other output ends up in a log, whose readers the link would make administrators.
    const std::string console = ::isatty(STDOUT_FILENO) != 0
                                    ? http_->console_link()
                                    : console_url(!options_.http.tls_key.empty(), http_->address());
    addresses += "HTTP on " + http_->address() + "\nconsole on " + console + '\n';
  }
  announce(addresses);
}

// Kafka's port stays closed, which sends its clients on to their next address.
void FrontEnds::stand_by() {
  std::string addresses = "standing by on " + broker_.address() + '\n';
  if (!options_.http.listen.empty()) {
    listen_as_standby();
    addresses += "health check on " + http_standby_.value().address() + '\n';
  }
  announce(addresses);
}

void FrontEnds::listen_as_standby() {
  const auto reason = [this] {
    const Standing standing = broker_.standing();
    return standing.reason.empty() ? "about to lead" : standing.reason;
  };
  keep_port(options_.http.listen, http_standby_.emplace(options_.http, reason).address());
}

void FrontEnds::stop() {
  http_standby_.reset();
  // Side by side, since each may wait for a broker that has gone.
  const std::jthread stopping_kafka{[this] { kafka_.reset(); }};
  http_.reset();
  udp_.reset();
}

void FrontEnds::reload_certificate() {
  for (const KeptFile& file : tls_files_) file.renew();
  if (http_) http_->reload_certificate();
  if (kafka_) kafka_->reload_certificate();
  if (http_standby_) listen_as_standby();
}

}  // namespace runnel::tools
