#pragma once

#include <runnel/units.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace runnel {

inline constexpr std::string_view default_broker_address = "127.0.0.1:7450";

/// As a time-out: for as long as the broker answers, or can be reconnected to.
inline constexpr std::chrono::nanoseconds no_timeout = std::chrono::nanoseconds::max();

enum class IoBackend : std::uint8_t {
  /// What RUNNEL_IO names; without it io_uring, or pwrite where the kernel refuses that.
  automatic,
  io_uring,
  pwrite,
};

/// How a client reaches the segment files.
enum class Access : std::uint8_t {
  /// What RUNNEL_ACCESS names; without it direct if the data directory is there, or else relayed.
  automatic,
  direct,
  /// The broker reads and writes them for the client.
  relayed,
};

enum class Encryption : std::uint8_t {
  /// TLS, unless each broker's address is loopback and no `tls_ca` is given.
  automatic,
  tls,
  none,
};

class StoreTie;

struct ClientOptions {
  /// How long a client tries to get a lost broker back before its calls fail.
  std::chrono::milliseconds reconnect_timeout = 30s;
  IoBackend io_backend = IoBackend::automatic;
  /// Where this process sees the broker's data directory. Empty takes the broker's own path.
  std::filesystem::path data_directory{};
  Access access = Access::automatic;

  /// The first that is set counts: these two, RUNNEL_TOKEN, RUNNEL_TOKEN_FILE, the data directory.
  /// With a user's token the client is relayed, and has that user's rights.
  std::string token{};
  std::filesystem::path token_file{};

  Encryption encryption = Encryption::automatic;
  /// The certificates to trust, in PEM. Empty takes the system's.
  std::filesystem::path tls_ca{};

  /// On a shared file system: how long announced bytes may stay unreadable before that is damage.
  std::chrono::milliseconds visibility_timeout = 10s;
  /// What operators see this client as. Empty takes RUNNEL_CLIENT_NAME, or the program's name.
  std::string name{};
  /// Empty takes this host's name.
  std::string host{};
  /// Runnel sets it, to keep all connections of one client with one store.
  std::shared_ptr<StoreTie> store_tie{};
};

/// What a client got when it connected.
struct ConnectionInfo {
  /// Direct or relayed.
  Access access = Access::direct;
  bool encrypted = false;
  /// As the client sees it, or as the broker does for a relayed client.
  std::filesystem::path data_directory;
  /// Whether that is on a network file system.
  bool shared_file_system = false;
  /// "admin" for the store's token.
  std::string user;
  bool has_cold_store = false;
};

}  // namespace runnel
