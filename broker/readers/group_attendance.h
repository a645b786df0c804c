#pragma once

#include "broker/catalog/member_table.h"
#include "broker/log/context.h"

namespace runnel::broker {

/// When each group's members last acked, and which of them are away but expected back. Both
/// outlast a lost connection and a restart, after which every member is away.
class GroupAttendance {
 public:
  explicit GroupAttendance(Context& context);

  /// A known member keeps the time of its last ack. For a new one that time is now.
  void arrive(const std::string& group, StoredMember member);
  /// Notes the return of a known member, or of one whose id was `former` until it had to join anew.
  /// Returns false, and does nothing, if neither id is known.
  bool come_back(const std::string& group, StoredMember member, ClientId former);
  void note_ack(const std::string& group, ClientId id);
  /// The member is forgotten unless it comes back within its patience.
  void note_absence(const std::string& group, ClientId id);
  void forget(const std::string& group, ClientId id);
  void forget_group(const std::string& group);
  /// Forgets those that have stayed away, and returns their groups.
  std::set<std::string> tick();

  /// When the member last moved a position, or else joined. Nothing for an unknown member.
  [[nodiscard]] std::optional<Timestamp> last_ack(const std::string& group, ClientId id) const;
  /// The members of a gateway that are away, by their likeness, and then with the earliest ack
  /// first.
  [[nodiscard]] std::multimap<std::string, ClientId> absent_from(const std::string& group) const;

 private:
  using Key = std::pair<std::string, ClientId>;
  struct Entry {
    StoredMember stored;
    Timestamp last_ack;
    /// While the member is away, the last tick at which it is still expected.
    std::optional<std::int64_t> last_tick{};
  };

  void end_absence(const Key& key, Entry& entry);

  Context& context_;
  MemberTable table_{context_.catalog};
  std::map<Key, Entry> members_;
  /// The members that are away, by their last tick.
  std::set<std::pair<std::int64_t, Key>> absent_;
  std::int64_t ticks_ = 0;
};

}  // namespace runnel::broker
