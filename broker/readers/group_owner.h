#pragma once

#include "broker/common/model.h"

namespace runnel::broker {

/// Those who move a group's positions.
enum class Party : std::uint8_t {
  /// Readers among which the broker shares out the partitions. Any may join.
  members,
  /// A named subscriber, which is the only member of its group.
  subscriber,
  /// A gateway, whose members share out the partitions among themselves.
  gateway,
  /// A part of the broker, such as a work queue.
  broker,
  /// An operator, who owns no group, and may change one that nobody is reading.
  administrator,
};

/// Who has a group. One that nobody has is open to members, and has no readers.
struct GroupOwner {
  Party party = Party::members;
  /// The connection of the subscriber or the gateway. A subscriber stays the owner while it is
  /// away.
  ClientId client = nobody;
  /// How many members are reading, of the broker's or of the gateway's.
  std::uint32_t readers = 0;

  [[nodiscard]] bool is_nobody() const { return party == Party::members && readers == 0; }
  /// Throws `conflict` unless `other`, on that connection, may use the group.
  void require_open_to(const std::string& group, Party other, ClientId connection) const;
  /// Why others must keep out.
  [[nodiscard]] Error refusal(const std::string& group) const;
};

}  // namespace runnel::broker
