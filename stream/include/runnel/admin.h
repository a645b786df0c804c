#pragma once

#include <runnel/client_options.h>
#include <runnel/error.h>
#include <runnel/group.h>
#include <runnel/stats.h>
#include <runnel/topic.h>
#include <runnel/user.h>

#include <memory>

namespace runnel {

class Client;

/// Narrows a reset. With no topic, it covers those that the group has read.
struct GroupScope {
  std::optional<std::string> topic{};
  std::optional<std::uint32_t> partition{};
};

/// Manages topics, groups and users. Any thread may call it. A change is durable when its call
/// returns.
class Admin {
 public:
  /// Connects to the broker at "HOST:PORT", or throws.
  explicit Admin(std::string_view broker = default_broker_address,
                 const ClientOptions& options = {});

  [[nodiscard]] ConnectionInfo connection() const;
  BrokerStats stats();
  /// A link that signs one browser in to the console, as this client's user. Throws `conflict` if
  /// the broker serves no HTTP.
  std::string console_link();

  /// Succeeds for a topic that exists, unless `settings` contradict it.
  TopicInfo create_topic(std::string_view name, const TopicSettings& settings = {});
  /// In the order of their names.
  std::vector<TopicInfo> list_topics();
  /// One page of them, of a bounded size: those after `name` that match `pattern`, if it is given.
  /// Empty at the end.
  std::vector<TopicInfo> list_topics_after(std::string_view name, std::string_view pattern = {});
  TopicInfo describe_topic(std::string_view name);
  /// Changes any setting but the durability. Open writers and readers follow within moments.
  TopicInfo alter_topic(std::string_view name, const TopicSettings& settings);
  /// Merges its small flushes and files, and compacts it if that is on, as the broker would in
  /// time. Returns when that is done for all that was committed before the call.
  TopicInfo compact_topic(std::string_view name);
  /// Removes every record. Offsets carry on, and groups, writers and readers stay.
  void clean_topic(std::string_view name);
  /// Removes the topic and its groups' positions. Its writers and readers get topic_deleted.
  void delete_topic(std::string_view name);

  /// In the order of their names.
  std::vector<GroupInfo> list_groups();
  /// One page of their names. Empty at the end.
  std::vector<std::string> list_groups_after(std::string_view name);
  GroupInfo describe_group(std::string_view name);
  /// These two throw `conflict` while the group has members.
  GroupInfo reset_group(std::string_view name, From to, const GroupScope& scope = {});
  void delete_group(std::string_view name);
  /// Gives a member's partitions to the others. Its reader fails with `fenced` from then on.
  /// `member` is its id, or its name if no other member has that.
  void evict_member(std::string_view group, std::string_view member);
  /// Drops the group's positions in one topic, which then no longer count as lag or hold back
  /// retention. Throws `conflict` while a member reads that topic.
  void forget_topic(std::string_view group, std::string_view topic);

  // These need the store's token, except that a user may describe itself.

  /// Returns its token, which cannot be had again. The user has no rights yet.
  std::string create_user(std::string_view name, const UserLimits& limits = {});
  /// In the order of their names.
  std::vector<UserInfo> list_users();
  UserInfo describe_user(std::string_view name);
  UserInfo alter_user(std::string_view name, const UserLimits& limits);
  /// Returns a new token. All earlier ones end within `overlap`.
  std::string rotate_token(std::string_view name,
                           std::chrono::milliseconds overlap = default_token_overlap);
  /// With no scope, `monitor` is for all topics and groups, and any other right is refused.
  UserInfo grant(std::string_view name, Right right, const RightScope& scope = {});
  /// Takes back just what a grant gave, or throws `conflict`. With no scope, all of that right
  /// goes.
  UserInfo revoke(std::string_view name, Right right, const RightScope& scope = {});
  void delete_user(std::string_view name);

 private:
  std::shared_ptr<Client> client_;
};

}  // namespace runnel
