#pragma once

#include "broker/assignment.h"
#include "broker/topics.h"

namespace runnel::broker {

/// Named groups: their positions, their members, and which member holds which partition.
class Groups {
 public:
  Groups(Context& context, Topics& topics);

  /// Throws if join() would be refused.
  void check_join(const std::string& group, const Topic& topic) const;
  /// `start` is where the group begins in those `partitions` that it has never read.
  void join(const std::string& group, ClientId client, std::uint32_t subscription,
            const Topic& topic, const std::vector<std::uint32_t>& partitions,
            const std::vector<Offset>& start);
  /// Whether it has a position in each of these partitions.
  [[nodiscard]] bool has_positions(const std::string& group, const Topic& topic,
                                   const std::vector<std::uint32_t>& partitions) const;
  void leave(ClientId client, TopicKey topic);
  /// Evicts the client. It gets its partitions back if it returns before another member has them.
  void client_gone(ClientId client);
  void forget_topic(TopicKey topic);

  /// Throws evicted unless the partition is still held in the move's generation.
  void check_move(const std::string& group, const wire::Move& move);
  /// Also throws unless the stored position is the one that the move starts from. A move that
  /// `may_repeat` can have been stored already.
  void check_atomic_move(const std::string& group, const wire::Move& move, bool may_repeat);
  /// Stores a move that check_move() has passed.
  void apply_move(const std::string& group, const wire::Move& move);

  /// Makes the client the named subscriber, until it releases that or goes.
  wire::PatternsT claim(const std::string& name, ClientId client);
  void release(ClientId client);
  /// Throws `conflict` if the group is a named subscriber other than this client.
  void require_unclaimed(const std::string& name, ClientId client) const;
  void add_pattern(ClientId client, const wire::AddPatternT& request);
  void remove_pattern(ClientId client, const std::string& pattern);
  void topic_created(const Topic& topic);

  /// Hands out free partitions and tells members what changed. Runs before each commit.
  void settle();
  void tick();

  [[nodiscard]] wire::GroupPageT page_after(const std::string& name) const;
  [[nodiscard]] wire::GroupT describe(const std::string& name) const;
  /// Logs the groups that the topic's floor is about to overtake.
  void warn_of_missed(const Topic& topic, const Mark& new_floor) const;
  void reset(const wire::ResetGroupT& request);
  void remove(const std::string& name);
  /// For each partition, the position of the group that is furthest behind. Empty with no group.
  [[nodiscard]] std::vector<Offset> lowest_positions(const Topic& topic) const;

 private:
  /// What the last Assignment said, apart from the positions in its grants.
  struct Told {
    std::vector<std::pair<std::uint64_t, bool>> grants;
    std::uint32_t awaited = 0;
    std::vector<Offset> positions;
    bool operator==(const Told&) const = default;
  };
  struct Interest {
    std::uint32_t subscription = 0;
    std::vector<bool> partitions;
    std::optional<Told> told;
    /// How many of them it should have.
    std::size_t share = 0;
  };
  struct Reading {
    std::vector<Slot> slots;
    std::map<ClientId, Interest> members;
    bool has_standby = false;
  };
  struct Group {
    std::map<TopicKey, Reading> topics;
    std::set<TopicKey> members_changed;
    /// Each member's shares, summed.
    Totals totals;
    /// A matching topic gets a position at its start when it is made.
    std::set<std::string> patterns;
    /// The patterns are those of a group's members, not of a named subscriber.
    bool shares_patterns = false;
    ClientId subscriber = nobody;

    [[nodiscard]] bool is_unused() const {
      return topics.empty() && patterns.empty() && subscriber == nobody;
    }
    [[nodiscard]] bool is_named_subscriber() const {
      return subscriber != nobody || (!patterns.empty() && !shares_patterns);
    }
    void remove_member(Reading& reading, ClientId client);
  };

  Reading& reading_of(const std::string& group, const Topic& topic);
  [[nodiscard]] std::uint32_t count_members(const std::string& name) const;
  void require_no_members(const std::string& name) const;
  Slot* find_slot(const std::string& group, const wire::Move& move);
  void drop_member(const std::string& name, TopicKey topic, ClientId client, bool may_return);
  static void choose_targets(Group& group, const std::set<TopicKey>& topics);
  void drop_reading(Group& group, TopicKey topic);
  void grant(const std::string& name, TopicKey topic, Reading& reading);
  void announce(Reading& reading);
  [[nodiscard]] const std::string& claim_of(ClientId client) const;
  void place(const std::string& name, const Topic& topic, const std::vector<Offset>& start);

  Context& context_;
  Topics& topics_;
  std::map<std::string, Group> groups_;
  std::map<std::pair<ClientId, TopicKey>, std::string> memberships_;
  std::map<std::string, std::set<TopicKey>> unsettled_;
  std::map<ClientId, std::string> claims_;
  std::size_t stored_patterns_ = 0;
  std::size_t slots_ = 0;
  /// Until this runs out, partitions wait for the members that held them before the restart.
  std::int64_t ticks_to_return_;
};

}  // namespace runnel::broker
