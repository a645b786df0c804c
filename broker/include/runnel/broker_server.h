#pragma once

#include <runnel/client_options.h>
#include <runnel/error.h>
#include <runnel/topic.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace runnel {

/// Whether a broker leads. One with no journal always does.
struct Standing {
  /// 0 while it stands by. It gets a new number whenever another broker may have led in between,
  /// and the gateways of the old number must then be made anew.
  std::uint64_t tenure = 0;
  /// Why it serves no client just now. Empty if it does.
  std::string reason{};

  bool operator==(const Standing&) const = default;
};

struct BrokerOptions {
  /// Made if it is missing. It must be empty or a Runnel data directory.
  std::filesystem::path data_directory{};
  /// For the catalog, which must be on a local disk. Empty takes the data directory.
  std::filesystem::path catalog_directory{};
  /// HOST:PORT. Port 0 picks a free one.
  std::string listen{default_broker_address};
  /// In PEM, with the chain after it. Listening beyond loopback needs both, or `no_tls`.
  std::filesystem::path tls_certificate{};
  std::filesystem::path tls_key{};
  bool no_tls = false;
  /// A token to use from now on. Empty takes RUNNEL_TOKEN, RUNNEL_TOKEN_FILE or the store's own.
  std::filesystem::path token_file{};
  /// Lets the directory's group connect, read and write, as well as its owner.
  bool share_with_group = false;
  /// How long a client may be silent or away before it loses its partitions and segments.
  std::chrono::milliseconds session_timeout = 10s;
  std::size_t max_topics = 100'000;
  std::size_t max_groups = 100'000;
  std::size_t max_connections = 10'000;
  IoBackend io_backend = IoBackend::automatic;
  /// For what the maker of a topic does not name. The topics of queues do not take them.
  TopicSettings topic_defaults{};
  /// Whether a missing topic or queue is made on its first use.
  bool auto_create = true;
  /// A cap on the batches of all topics that are on the disk, or 0. The largest topics are refused
  /// first.
  std::uint64_t max_bytes = 0;
  /// Logs who makes, changes or deletes a user or a topic. Refusals are always logged.
  bool log_changes = false;

  /// s3://BUCKET/PREFIX, where topics with a `cold_after` keep their old records. The credentials,
  /// the region and the endpoint come from the AWS_* variables.
  std::string cold_store{};
  /// The memory for cold records that are being read.
  std::uint64_t cold_cache_bytes = 256 << 20;
  /// Takes the objects that the catalog names for this store's own, at `cold_store`. It is for one
  /// start, after the data directory or the objects have moved.
  bool adopt_cold_store = false;

  /// The URL of a PostgreSQL database, as libpq reads it. Brokers that share it and the data
  /// directory take turns: one leads, and the others stand by. Each needs a `catalog_directory`.
  std::string journal{};
  /// Takes the store off its journal, and then runs as its only broker. With no `journal`, this
  /// broker's copy of the catalog is taken as it is.
  bool leave_journal = false;
  /// Runs on the broker's thread, also during the constructor, and must not call the broker.
  std::function<void(const Standing&)> on_standing{};
  /// "fsync", "full_page_writes" or both: the settings that the journal's PostgreSQL may have off,
  /// since its storage keeps each commit without them. If it does not, commits can be lost.
  std::vector<std::string> journal_safe_without{};
};

/// The broker, on threads of its own. It installs no signal handlers.
class BrokerServer {
 public:
  /// Opens the data directory, recovers and listens, or throws. With a journal it may come up as a
  /// standby.
  explicit BrokerServer(const BrokerOptions& options);
  /// A broker on a free loopback port, whose data is in /dev/shm and goes with it.
  static BrokerServer in_memory();
  BrokerServer(BrokerServer&& other) noexcept;
  BrokerServer& operator=(BrokerServer&& other) noexcept;
  ~BrokerServer();

  /// HOST:PORT, with the port that was picked.
  [[nodiscard]] const std::string& address() const;
  [[nodiscard]] const std::filesystem::path& data_directory() const;
  /// For clients in this process: a loopback address with no TLS, and options that get in there
  /// whatever the environment says.
  [[nodiscard]] const std::string& local_address() const;
  [[nodiscard]] const ClientOptions& local_options() const;

  [[nodiscard]] Standing standing() const;

  /// These read their files again. If they throw, what was there before stays in use.
  /// Open connections keep the old certificate. Those that came in with an old token are closed.
  void reload_certificate();
  void reload_token();

  /// Syncs buffered topics, closes all connections and unlocks the directory. The destructor does
  /// the same, but can only log a failure.
  void stop();

 private:
  class Impl;
  explicit BrokerServer(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace runnel
