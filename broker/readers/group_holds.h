#pragma once

#include "broker/readers/group_attendance.h"
#include "broker/readers/group_positions.h"

namespace runnel::broker {

/// The groups whose members are a gateway's, and share the partitions out among themselves. Such a
/// group reads the topics that they subscribe to, whether or not it has stored a position there.
class GroupHolds {
 public:
  GroupHolds(Context& context, Topics& topics, GroupPositions& positions,
             GroupAttendance& attendance);

  /// Makes the client the group's owner, or with no members ends that.
  void set(ClientId client, const wire::HoldGroupT& request);
  /// Moves the positions, and notes which member has done so.
  void store(ClientId client, const wire::StorePositionsT& request);
  /// Adds the members, and the partitions' owners.
  void describe(wire::GroupT& group) const;
  void client_gone(ClientId client);
  /// Makes the group hold back the topics that its members subscribe to. Unless a member is away,
  /// it also lets go of each other topic in which it has no position.
  void settle(const std::string& group);

 private:
  /// By topic.
  using Interests = std::multimap<std::string, wire::InterestT>;
  struct Hold {
    std::map<std::uint64_t, wire::ClientStateT> listed;
    std::map<std::pair<std::string, std::uint32_t>, std::uint64_t> owners;
    Interests interests;
  };

  /// The topics that exist and that their users may read, each with whether it is read from its
  /// start.
  std::map<TopicKey, bool> topics_in(const Interests& interests);
  void check_room(const std::string& group, const Interests& interests);
  void list_members(Hold& hold, const wire::HoldGroupT& request);
  void take_attendance(const wire::HoldGroupT& request);
  void release(const std::string& group);

  Context& context_;
  Topics& topics_;
  GroupPositions& positions_;
  GroupAttendance& attendance_;
  std::map<std::string, Hold> holds_;
};

}  // namespace runnel::broker
