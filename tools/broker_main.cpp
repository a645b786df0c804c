#include <sys/resource.h>
#include <unistd.h>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <csignal>

#include "stream/base/logging.h"
#include "tools/cli/arguments.h"
#include "tools/cli/setting_options.h"
#include "tools/front_ends.h"

namespace runnel::tools {
namespace {

std::vector<std::string> parse_list(const std::string& text) {
  std::vector<std::string> items;
  boost::split(items, text, boost::is_any_of(","));
  for (std::string& item : items) boost::trim(item);
  return items;
}

/// The libraries name their options as C++ does.
Error naming_flags(const Error& error) {
  std::string text = error.what();
  for (const auto& [option, flag] : {std::pair{"`tls_certificate`", "--tls-cert"},
                                     {"`tls_key`", "--tls-key"},
                                     {"`no_tls`", "--no-tls"},
                                     {"`catalog_directory`", "--catalog"},
                                     {"`journal`", "--journal"},
                                     {"`journal_safe_without`", "--journal-safe-without"},
                                     {"`leave_journal`", "--leave-journal"},
                                     {"`cold_store`", "--cold-store"},
                                     {"`cold_cache_bytes`", "--cold-cache"},
                                     {"`adopt_cold_store`", "--adopt-cold-store"},
                                     {"a default `cold_after`", "--default-cold-after"},
                                     {"`allowed_networks`", "--udp-allow"}})
    boost::replace_all(text, option, flag);
  return {error.code(), text, error.outcome()};
}

void add_default_options(Command program, TopicSettings& defaults) {
  program.option("--default-partitions", "N", defaults.partitions, parse_index,
                 "For new topics that name none (default: 1)");
  for_each_topic_setting([&](const auto& setting) {
    const std::string flag = setting.flag;
    if (flag == "--retain-bytes" || flag == "--retain-age" || flag == "--compression" ||
        flag == "--cold-after") {
      add_setting_option(program, "--default" + flag.substr(1), setting, defaults,
                         "For new topics that name none");
    }
  });
}

void reload(std::string_view what, const std::function<void()>& read_again) {
  try {
    read_again();
    log(LogLevel::info, "the {} is reloaded", what);
  } catch (const Error& error) {
    log(LogLevel::error, "the old {} stays: {}", what, error.what());
  }
}

void refuse_idle_options(const UdpOptions& udp_options, const KafkaOptions& kafka_options) {
  if (kafka_options.listen.empty() &&
      (!kafka_options.advertise.empty() || !kafka_options.anonymous_user.empty()))
    throw Error{ErrorCode::invalid_argument,
                "--kafka-advertise and --kafka-anonymous need --kafka"};
  if (udp_options.listen.empty() &&
      (!udp_options.allowed_networks.empty() || !udp_options.user.empty()))
    throw Error{ErrorCode::invalid_argument, "--udp-allow and --udp-user need --udp"};
}

int serve(BrokerOptions options, FrontEndOptions gateways) try {
  KafkaOptions& kafka_options = gateways.kafka;
  refuse_idle_options(gateways.udp, kafka_options);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  // Each client takes a descriptor, and the usual soft limit is 1024.
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }

  gateways.http.tls_certificate = kafka_options.tls_certificate = options.tls_certificate;
  gateways.http.tls_key = kafka_options.tls_key = options.tls_key;
  gateways.http.no_tls = kafka_options.no_tls = options.no_tls;
  kafka_options.topic_defaults = options.topic_defaults;
  kafka_options.auto_create = options.auto_create;
  kafka_options.has_standbys = !options.journal.empty() && !options.leave_journal;
  const auto wake_this_thread = [] { ::kill(::getpid(), SIGUSR1); };
  options.on_standing = [wake_this_thread](const Standing&) { wake_this_thread(); };
  BrokerServer broker{options};
  {
    FrontEnds front_ends{broker, gateways};
    for (int signal = 0; signal != SIGINT && signal != SIGTERM; sigwait(&signals, &signal)) {
      if (!front_ends.follow_broker()) wake_this_thread();
      if (signal != SIGHUP) continue;
      if (!options.tls_key.empty()) {
        reload("certificate", [&] {
          broker.reload_certificate();
          front_ends.reload_certificate();
        });
      }
      reload("token", [&] { broker.reload_token(); });
    }
  }
  broker.stop();
  return 0;
} catch (const Error& error) {
  throw naming_flags(error);
}

}  // namespace
}  // namespace runnel::tools

int main(int argc, char** argv) {
  using namespace runnel::tools;
  runnel::BrokerOptions options{.data_directory = "runnel-data", .log_changes = true};
  FrontEndOptions gateways;
  runnel::UdpOptions& udp = gateways.udp;
  runnel::KafkaOptions& kafka = gateways.kafka;
  return run_program(
      "broker-server",
      "Runnel's broker: it keeps the topics, groups and users of a data directory.", argc, argv,
      [&](Command program) {
        program.take_config_file();
        program.option("--data", "DIR", options.data_directory, parse_text,
                       "The data directory (default: runnel-data)");
        program.option("--catalog", "DIR", options.catalog_directory, parse_text,
                       "Where the catalog is, on a local disk (default: the data directory)");
        program.option("--journal", "URL", options.journal, parse_text,
                       "Lead or stand by, with postgresql://USER@HOST/DATABASE as the journal");
        program.option("--journal-safe-without", "SETTING,...", options.journal_safe_without,
                       parse_list, "Vouch for a PostgreSQL with fsync or full_page_writes off");
        program.flag("--leave-journal", options.leave_journal,
                     "Take the store off its journal, and run as its only broker");
        program.option("--cold-store", "URL", options.cold_store, parse_text,
                       "Keep old records in s3://BUCKET/PREFIX, with the AWS_* variables");
        program.option("--cold-cache", "SIZE", options.cold_cache_bytes, parse_size,
                       "Memory for cold records that are being read (default: 256MiB)");
        program.flag("--adopt-cold-store", options.adopt_cold_store,
                     "Own the cold objects, after the data directory or they have moved");
        program.option("--listen", "HOST:PORT", options.listen, parse_text,
                       "Port 0 picks a free one (default: 127.0.0.1:7450)");
        program.option("--tls-cert", "FILE", options.tls_certificate, parse_text,
                       "The certificate and its chain, in PEM");
        program.option("--tls-key", "FILE", options.tls_key, parse_text, "Its private key, in PEM");
        program.flag("--no-tls", options.no_tls, "Listen beyond loopback with no encryption");
        program.option(
            "--token-file", "FILE", options.token_file, parse_text,
            "The token to use (default: RUNNEL_TOKEN, RUNNEL_TOKEN_FILE, or a random one)");
        program.option("--http", "HOST:PORT", gateways.http.listen, parse_text,
                       "Serve the queue APIs, /v1, /metrics and /console");
        program.option("--kafka", "HOST:PORT", kafka.listen, parse_text, "Serve Kafka's clients");
        program.option("--kafka-advertise", "HOST:PORT", kafka.advertise, parse_text,
                       "Where they are told to connect (default: where they reached it)");
        program.option("--kafka-anonymous", "USER", kafka.anonymous_user, parse_text,
                       "Let those with no SASL in as this user");
        program.option("--udp", "HOST:PORT", udp.listen, parse_text,
                       "Store datagrams of the form 'TOPIC PAYLOAD'");
        program.option("--udp-allow", "NETWORK,...", udp.allowed_networks, parse_list,
                       "Who may send them besides loopback, such as 10.1.0.0/16");
        program.option("--udp-user", "NAME", udp.user, parse_text,
                       "Datagrams have only this user's rights");
        program.flag("--share-with-group", options.share_with_group,
                     "Let the directory's group connect, as well as its owner");
        program.option("--session-timeout", "TIME", options.session_timeout, parse_duration,
                       "How long a client may be silent or away (default: 10s)");
        program.option("--max-topics", "N", options.max_topics, parse_count, "Default: 100000");
        program.option("--max-groups", "N", options.max_groups, parse_count, "Default: 100000");
        program.option("--max-connections", "N", options.max_connections, parse_count,
                       "Default: 10000");
        program.option("--max-bytes", "SIZE", options.max_bytes, parse_size,
                       "A cap on the records on the disk; the largest topics are refused first");
        program.option("--auto-create", "on|off", options.auto_create, parse_switch,
                       "Make a missing topic or queue on its first use (default: on)");
        add_default_options(program, options.topic_defaults);
        program.runs([&] { return serve(options, gateways); });
      });
}
