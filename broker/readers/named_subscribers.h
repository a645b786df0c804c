#pragma once

#include "broker/catalog/pattern_table.h"
#include "broker/readers/group_members.h"

namespace runnel::broker {

/// Named subscribers, which are groups of one member whose patterns are stored too. An ordinary
/// group can store patterns as well. A matching topic gets a position at its start when it is made.
class NamedSubscribers {
 public:
  NamedSubscribers(Context& context, Topics& topics, GroupPositions& positions,
                   GroupMembers& members);

  /// Makes the client the named subscriber, until it releases that or goes.
  wire::PatternsT claim(const std::string& name, ClientId client, const User& user);
  /// An empty name stands for all that the client has.
  void release(ClientId client, const std::string& name = "");
  /// The client that has claimed the name, or nobody.
  [[nodiscard]] ClientId holder_of(const std::string& name) const;

  void add_pattern(ClientId client, const User& user, const wire::AddPatternT& request);
  void remove_pattern(ClientId client, const std::string& pattern);
  /// For a group that is deleted, which takes its rows with it.
  void forget_group(const std::string& name);

 private:
  /// Each pattern has the user that it is followed for.
  using Patterns = std::map<std::string, UserId>;

  [[nodiscard]] const Patterns& patterns_of(const std::string& name) const;
  [[nodiscard]] std::string claim_of(ClientId client) const;
  void require_own(const std::string& name, const User& user) const;
  void topic_created(const Topic& topic);

  Context& context_;
  PatternTable table_{context_.catalog};
  Topics& topics_;
  GroupPositions& positions_;
  GroupMembers& members_;
  /// By group. None is empty.
  std::map<std::string, Patterns> patterns_;
  std::set<std::pair<ClientId, std::string>> claims_;
  std::size_t pattern_count_ = 0;
};

}  // namespace runnel::broker
