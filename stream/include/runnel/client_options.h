#pragma once

#include <runnel/units.h>

#include <filesystem>
#include <string_view>

namespace runnel {

inline constexpr std::string_view default_broker_address = "127.0.0.1:7450";

enum class IoBackend : std::uint8_t {
  /// What RUNNEL_IO names; without it io_uring, or pwrite where the kernel refuses that.
  automatic,
  io_uring,
  pwrite,
};

struct ClientOptions {
  /// How long a client tries to get a lost broker back before its calls fail.
  std::chrono::milliseconds reconnect_timeout = 30s;
  IoBackend io_backend = IoBackend::automatic;
  /// Where this process sees the broker's data directory. Empty takes the broker's own path.
  std::filesystem::path data_directory{};
};

}  // namespace runnel
