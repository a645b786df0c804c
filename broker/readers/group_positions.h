#pragma once

#include <bitset>

#include "broker/catalog/position_table.h"
#include "broker/log/topics.h"

namespace runnel::broker {

/// Where each group is in each partition that it reads. It knows nothing of members.
class GroupPositions {
 public:
  /// What makes a group exist even with no position.
  enum class Pin : std::uint8_t { subscriber, hold };
  struct Group {
    /// By topic, and then by partition.
    std::map<TopicKey, std::vector<StoredPosition>> topics;
    std::bitset<2> pins;
  };

  GroupPositions(Context& context, Topics& topics);

  /// Throws unless the group may exist, and may have `more` positions than it has.
  void check_room(const std::string& group, std::size_t more) const;
  /// The same for positions in this topic.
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
  /// It clears the count of missed records, unless it is the progress of the group's own reader.
  void reset(const wire::ResetGroupT& request, bool as_progress);
  /// Moves a position that exists. It is synced soon.
  SyncPoint move(const std::string& group, const Topic& topic, std::uint32_t partition, Offset to);
  /// Has the group hold back the topic's partitions in which it has no position, and count what it
  /// misses there: of all stored records, or only of those that come from now on.
  void await(const std::string& group, const Topic& topic, bool from_start);
  /// For a group that has no members of the broker's. Returns whether any position has moved.
  bool store(const wire::StorePositionsT& request);
  /// Stores all of one partition's state, and syncs it in this round.
  void save(const std::string& group, TopicKey topic, std::uint32_t partition);

  void set_pinned(const std::string& group, Pin pin, bool pinned);
  void forget(const std::string& group, TopicKey topic);
  void forget_group(const std::string& group);
  /// For a topic that is deleted, which takes its rows with it.
  void forget_topic(TopicKey topic);

  [[nodiscard]] wire::GroupPageT page(const wire::ListGroupsT& request, const User& user) const;
  /// A page of all but the members, and the topics that the user may not know of.
  wire::GroupT describe(const wire::DescribeGroupT& request, const User& user);
  /// For each partition, the position of the group that is furthest behind. Empty with no group.
  [[nodiscard]] std::vector<Offset> lowest(const Topic& topic) const;
  /// Call it before the topic's first offsets rise. It logs the groups that this overtakes.
  void count_missed(const Topic& topic, std::span<const Offset> new_firsts);

 private:
  using Groups = std::map<std::string, Group>;
  bool store(const std::string& group, const wire::PositionT& position);
  [[nodiscard]] std::uint64_t lag_of(const Group& group, const User& user) const;
  std::vector<std::int64_t> waiting_since(const Topic& topic,
                                          std::vector<StoredPosition>& positions);
  /// Returns the next group.
  Groups::iterator drop(Groups::iterator group, TopicKey topic);

  Context& context_;
  PositionTable table_{context_.catalog};
  Topics& topics_;
  Groups groups_;
  std::size_t count_ = 0;
};

}  // namespace runnel::broker
