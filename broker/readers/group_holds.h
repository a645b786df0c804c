#pragma once

#include "broker/readers/group_positions.h"

namespace runnel::broker {

/// The groups whose members are a gateway's, and share the partitions out among themselves.
class GroupHolds {
 public:
  explicit GroupHolds(GroupPositions& positions) : positions_{positions} {}

  [[nodiscard]] std::uint32_t members_of(const std::string& group) const {
    const auto found = holds_.find(group);
    return found == holds_.end() ? 0 : found->second.members;
  }

  /// Throws `conflict` if another client holds the group.
  void require_free(const std::string& group, ClientId client = nobody) const {
    const auto found = holds_.find(group);
    if (found == holds_.end() || found->second.client == client) return;
    throw make_error(ErrorCode::conflict,
                     "group {} is being read by {} Kafka consumers: stop them first", quote(group),
                     found->second.members);
  }

  void set(const std::string& group, ClientId client, std::uint32_t members) {
    require_free(group, client);
    if (members > 0) positions_.check_room(group, 0);
    positions_.set_pinned(group, GroupPositions::Pin::hold, members > 0);
    holds_[group] = {client, members};
    if (members == 0) holds_.erase(group);
  }

  void client_gone(ClientId client) {
    for (auto next = holds_.begin(); next != holds_.end();) {
      if (const auto [group, hold] = *next++; hold.client == client) set(group, client, 0);
    }
  }

 private:
  struct Hold {
    ClientId client{};
    std::uint32_t members = 0;
  };

  GroupPositions& positions_;
  std::map<std::string, Hold> holds_;
};

}  // namespace runnel::broker
