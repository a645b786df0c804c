#pragma once

#include "broker/readers/assignment.h"
#include "broker/readers/group_attendance.h"
#include "broker/readers/group_positions.h"

namespace runnel::broker {

/// Who reads for each group, and which member holds which partition.
class GroupMembers {
 public:
  GroupMembers(Context& context, Topics& topics, GroupPositions& positions,
               GroupAttendance& attendance)
      : context_{context}, topics_{topics}, positions_{positions}, attendance_{attendance} {}

  /// `start` is where the group begins in the partitions of `choice` that it has never read.
  void join(const std::string& group, ClientId client, std::uint32_t subscription,
            const Topic& topic, const wire::LocateT& choice, const std::vector<Offset>& start);
  /// Call it once the groups have positions in the new partitions.
  void topic_grown(const Topic& topic);
  void leave(ClientId client, TopicKey topic);
  /// Evicts the client. It gets its partitions back if it returns before another member has them.
  void client_gone(ClientId client);
  /// Takes the group's partitions from all other clients, also from those that are away.
  void evict_all_but(const std::string& group, ClientId client);
  /// Call these before the positions are forgotten.
  void forget(const std::string& group, TopicKey topic);
  void forget_topic(TopicKey topic);
  [[nodiscard]] std::set<ClientId> of(const std::string& group) const;
  [[nodiscard]] bool has_any(const std::string& group, TopicKey topic) const;
  [[nodiscard]] std::map<TopicKey, std::uint32_t> subscriptions_of(const std::string& group,
                                                                   ClientId client) const;

  /// Throws evicted unless the partition is still held in the move's generation.
  void check_move(const std::string& group, const wire::Move& move);
  /// Also throws unless the stored position is the one that the move starts from. A move that
  /// `may_repeat` can have been stored already.
  void check_atomic_move(const std::string& group, const wire::Move& move, bool may_repeat);
  /// Stores a move that check_move() has passed.
  SyncPoint apply_move(const std::string& group, const wire::Move& move);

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
    /// Those that it is willing to take.
    std::vector<bool> partitions;
    /// Also those that are added later.
    bool takes_any = false;
    std::optional<LastAssignment> told;
    /// How many of them it should have.
    std::size_t share = 0;
  };
  struct SharedTopic {
    std::map<ClientId, Member> members;
    /// Who should have each partition.
    std::vector<ClientId> targets;
    bool has_standby = false;
  };
  struct Group {
    /// Those that have members, or had until this round.
    std::map<TopicKey, SharedTopic> topics;
    std::set<TopicKey> members_changed;
    /// Each member's shares, summed.
    Totals totals;

    void remove_member(SharedTopic& topic, ClientId client);
  };

  StoredPosition* find_position(const std::string& group, const wire::Move& move);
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
