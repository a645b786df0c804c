#pragma once

#include "broker/readers/assignment.h"
#include "broker/readers/group_attendance.h"
#include "broker/readers/group_positions.h"

namespace runnel::broker {

/// Who reads for each group, and which member holds which partition.
class GroupMembers {
 public:
  GroupMembers(Context& context, Topics& topics, GroupPositions& positions,
               GroupAttendance& attendance);

  /// `start` is where the group begins in the partitions of `choice` that it has never read.
  void join(const std::string& group, ClientId client, std::uint32_t subscription, Topic& topic,
            const wire::LocateT& choice, const std::vector<Offset>& start);
  /// Call it once the groups have positions in the new partitions.
  void topic_grown(const Topic& topic);
  void leave(ClientId client, TopicKey topic);
  /// Evicts the client. It gets its partitions back if it returns before another member has them.
  void client_gone(ClientId client);
  /// Takes the group's partitions from all other clients, also from those that are away.
  void evict_all_but(const std::string& group, ClientId client);
  /// Drops the group's members in that topic, whose positions the caller is about to forget.
  void forget(const std::string& group, TopicKey topic);
  [[nodiscard]] std::set<ClientId> of(const std::string& group) const;
  [[nodiscard]] bool has_any(const std::string& group, TopicKey topic) const;
  [[nodiscard]] std::map<TopicKey, std::uint32_t> subscriptions_of(const std::string& group,
                                                                   ClientId client) const;

  /// What a member's request asks of GroupPositions. Throws topic_deleted.
  [[nodiscard]] Move move_in(const wire::Move& request) const;
  /// Stores a move that GroupPositions::check() has passed, and gives the partition back if it says
  /// so.
  SyncPoint apply(const std::string& group, const wire::Move& request, Sync sync);

  /// Hands out free partitions and tells members what changed. Runs before each commit.
  void assign_partitions();
  void tick();

 private:
  /// What the last Assignment said, apart from the positions in its grants.
  struct LastAssignment {
    std::vector<std::pair<std::uint64_t, bool>> grants;
    std::uint32_t awaited = 0;
    std::vector<Offset> positions;
    bool operator==(const LastAssignment&) const = default;
  };
  struct Member {
    std::uint32_t subscription = 0;
    /// The partitions that the member is willing to take.
    std::vector<bool> partitions;
    /// It also takes the partitions that are added later.
    bool takes_any = false;
    std::optional<LastAssignment> told;
    /// How many partitions it should have.
    std::size_t share = 0;
  };
  struct SharedTopic {
    std::map<ClientId, Member> members;
    /// Who should have each partition.
    std::vector<ClientId> targets;
    /// Some member has no partition, and is told the positions so that it can tell when the group
    /// is done.
    bool has_standby = false;
  };
  struct Group {
    /// The topics that have members, or had until this round.
    std::map<TopicKey, SharedTopic> topics;
    std::set<TopicKey> members_changed;
    /// Each member's shares, summed.
    Totals totals;
    /// How many of the topics each member reads.
    std::map<ClientId, std::size_t> topic_counts;
  };

  void remove_member(const std::string& name, SharedTopic& topic, ClientId client);
  /// Ends the client's attendance, unless it reads another topic for the group.
  void note_leaving(const std::string& group, ClientId client);
  void note_change(const std::string& group, TopicKey topic);
  void drop_member(const std::string& name, TopicKey topic, ClientId client, bool may_return);
  void choose_targets(const std::string& name, Group& group, const std::set<TopicKey>& topics);
  void grant(const std::string& name, TopicKey topic, const SharedTopic& shared);
  void announce(const std::vector<StoredPosition>& positions, SharedTopic& shared);

  Context& context_;
  Topics& topics_;
  GroupPositions& positions_;
  GroupAttendance& attendance_;
  std::map<std::string, Group> groups_;
  std::map<std::pair<ClientId, TopicKey>, std::string> memberships_;
  /// The topics whose members may have something to hear, by group.
  std::map<std::string, std::set<TopicKey>> to_announce_;
  /// Until this runs out, partitions wait for the members that held them before the restart.
  std::int64_t ticks_to_return_ = context_.config.ticks_per_session();
};

}  // namespace runnel::broker
