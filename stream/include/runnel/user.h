#pragma once

#include <runnel/format/ids.h>

#include <optional>
#include <string>
#include <vector>

namespace runnel {

/// None of them implies another. The values are stored.
enum class Right : std::uint8_t { read, write, manage, monitor };

struct Permission {
  enum class On : std::uint8_t { topic, group };

  Right right = Right::read;
  On on = On::topic;
  /// As for topic_matches().
  std::string pattern;

  bool operator==(const Permission&) const = default;
};

/// The names that a right is granted on, or revoked from.
struct RightScope {
  std::optional<std::string> topic{};
  std::optional<std::string> group{};
};

/// One that is not set stays as it is. 0 is no limit, which a new user has.
struct UserLimits {
  std::optional<std::uint64_t> max_connections{};
  std::optional<std::uint64_t> max_bytes_per_second{};
};

struct UserInfo {
  std::string name;
  std::vector<Permission> permissions;
  std::uint64_t max_connections = 0;
  std::uint64_t max_bytes_per_second = 0;
  /// When the last of its earlier tokens ends, if any still works.
  std::optional<Timestamp> old_tokens_until;
};

inline constexpr std::chrono::milliseconds default_token_overlap = std::chrono::hours{1};

}  // namespace runnel
