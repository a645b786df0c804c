#pragma once

#include "broker/catalog/position_table.h"
#include "broker/log/topics.h"
#include "broker/readers/group_owner.h"

namespace runnel::broker {

/// A new position for a group in one partition, and who asks for it.
struct Move {
  Topic& topic;
  std::uint32_t partition = 0;
  Offset to = 0;
  Party by = Party::members;
  /// The connection of a gateway.
  ClientId client = nobody;
  /// A member must name the generation in which it holds the partition.
  std::uint64_t generation = 0;
  /// The position that a member's atomic commit starts from.
  std::optional<Offset> from{};
  /// The move passes if it has been stored already.
  bool may_repeat = false;
  /// A gateway's note stays until the next move, or until a member takes the partition.
  std::string_view note{};
};

/// Who owns each group, and where the group is in each partition that it reads.
class GroupPositions {
 public:
  /// It exists while it has positions, patterns or an owner.
  struct Group {
    /// By topic, and then by partition.
    std::map<TopicKey, std::vector<StoredPosition>> topics;
    GroupOwner owner;
    bool has_patterns = false;
  };

  GroupPositions(Context& context, Topics& topics);

  [[nodiscard]] GroupOwner owner_of(const std::string& group) const;
  /// Throws `conflict` if the group's owner keeps that party out.
  void require_open_to(const std::string& group, Party party, ClientId client = nobody) const {
    owner_of(group).require_open_to(group, party, client);
  }
  /// Leaves the count of readers as it is.
  void set_owner(const std::string& group, Party party, ClientId client = nobody);
  void set_readers(const std::string& group, std::size_t readers);
  void set_has_patterns(const std::string& group, bool has_patterns);

  /// The fence that every move must pass. Throws `evicted` if a member no longer holds the
  /// partition, and `conflict` if the group is another's, or is not at `from`.
  void check(const std::string& group, const Move& move);
  struct Moved {
    SyncPoint point{};
    /// False if the group was there already.
    bool is_new = false;
  };
  /// Stores a move that check() has passed. Any but a member's takes the partition from its holder,
  /// and an administrator's also clears the count of missed records.
  Moved apply(const std::string& group, const Move& move, Sync sync);
  /// Checks all, and that there is room for them, and then applies all.
  Moved move_all(const std::string& group, std::span<const Move> moves, Sync sync);
  /// Moves the group that has the topic's name, in its first partition, and makes the broker its
  /// owner until the topic is deleted. The owner is not stored, so call this for each such topic at
  /// the start. It writes nothing if the group is there already. Throws as move_all() does.
  SyncPoint move_for_broker(const Topic& topic, Offset to, Sync sync = Sync::background);

  /// Throws unless the group may exist, and may have `more` positions than it has.
  void check_room(const std::string& group, std::size_t more) const;
  /// Throws unless the group has positions in this topic, or there is room for them.
  void check_room(const std::string& group, const Topic& topic) const;
  [[nodiscard]] bool has_room(const Topic& topic) const;
  /// Throws unless there is room for so many more partitions.
  void check_growth(const Topic& topic, std::uint32_t added) const;
  /// The groups that read the topic start at the first record of each partition from `before` on.
  void topic_grown(const Topic& topic, std::uint32_t before);

  std::map<std::string, Group>& all() { return groups_; }
  /// Null if the group does not read the topic.
  std::vector<StoredPosition>* find(const std::string& group, TopicKey topic);
  std::vector<StoredPosition>& find_or_add(const std::string& group, const Topic& topic);
  /// Whether it has a position in each of these partitions.
  bool is_placed(const std::string& group, const Topic& topic,
                 const std::vector<std::uint32_t>& partitions);

  /// Starts the group afresh in these partitions. `offsets` has an entry for all of the topic's.
  void place(const std::string& group, const Topic& topic,
             const std::vector<std::uint32_t>& partitions, const std::vector<Offset>& offsets);
  void reset(const wire::ResetGroupT& request);
  /// Makes the group hold back the topic's partitions in which it has no position. Records that are
  /// deleted there count as missed: with `from_start` all that are stored, and otherwise those that
  /// come from now on.
  void await(const std::string& group, const Topic& topic, bool from_start);
  /// Stores who holds the partition, with Sync::with_commit.
  void save(const std::string& group, TopicKey topic, std::uint32_t partition);

  /// The group has no position in this partition any more.
  void clear(const std::string& group, const Topic& topic, std::uint32_t partition);
  void forget(const std::string& group, TopicKey topic);
  void forget_group(const std::string& group);

  [[nodiscard]] wire::GroupPageT page(const wire::ListGroupsT& request, const User& user) const;
  /// One page of the group's topics that the user may know of. The caller adds the members.
  wire::GroupT describe(const wire::DescribeGroupT& request, const User& user);
  /// For each partition, the position of the group that is furthest behind. Empty with no group.
  [[nodiscard]] std::vector<Offset> lowest(const Topic& topic) const;
  /// Call it before the topic's first offsets rise. It logs the groups that this overtakes.
  void count_missed(const Topic& topic, std::span<const Offset> new_firsts);

 private:
  using Groups = std::map<std::string, Group>;
  void forget_topic(const Topic& topic);
  void note_change(TopicKey topic);
  [[nodiscard]] std::uint64_t lag_of(const Group& group, const User& user) const;
  std::vector<std::int64_t> waiting_since(const Topic& topic,
                                          std::vector<StoredPosition>& positions);
  /// These return the next group.
  Groups::iterator drop(Groups::iterator group, TopicKey topic);
  Groups::iterator drop_if_unused(Groups::iterator group);

  Context& context_;
  PositionTable table_{context_.catalog};
  Topics& topics_;
  Groups groups_;
  std::size_t count_ = 0;
};

}  // namespace runnel::broker
