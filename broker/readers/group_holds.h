#pragma once

#include "broker/readers/group_positions.h"

namespace runnel::broker {

/// The groups whose members are a gateway's, and share the partitions out among themselves.
class GroupHolds {
 public:
  GroupHolds(Context& context, GroupPositions& positions)
      : context_{context}, positions_{positions} {}

  /// Throws `conflict` if another client holds the group.
  void require_free(const std::string& group, ClientId client = nobody) const;
  void set(ClientId client, const wire::HoldGroupT& request);
  /// Notes who has stored these positions.
  void note_commit(const wire::StorePositionsT& request);
  /// Adds the members, and the partitions' owners.
  void describe(wire::GroupT& group) const;
  void client_gone(ClientId client);

 private:
  struct Member {
    wire::ClientStateT client;
    Timestamp last_commit;
  };
  struct Hold {
    ClientId client{};
    std::uint32_t count = 0;
    std::map<std::uint64_t, Member> listed;
    std::map<std::pair<std::string, std::uint32_t>, std::uint64_t> owners;
  };

  Context& context_;
  GroupPositions& positions_;
  std::map<std::string, Hold> holds_;
};

}  // namespace runnel::broker
