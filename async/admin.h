#pragma once

#include <runnel/admin.h>

#include "async/waiting.h"
#include "stream/protocol/admin_messages.h"
#include "stream/protocol/connection.h"

namespace runnel::async {

/// Sends a request at once. Awaiting it gives the answer, or throws.
template <class Reply = wire::DoneT, class Request>
Async<Reply> call(Connection& connection, Request request, const wire::BehalfT* behalf = nullptr) {
  const Completion<Reply> answered;
  connection.call<Reply>(std::move(request), answered, {}, behalf);
  return answered.result();
}

/// What runnel::Admin does, without blocking.
class Admin {
 public:
  explicit Admin(Connection& connection) : connection_{connection} {}
  /// Returns an Admin that has only this user's rights and view, and whose changes are logged as
  /// that user's.
  [[nodiscard]] Admin on_behalf_of(const std::string& user, const std::string& address) const;

  /// Null unless it acts for a user.
  [[nodiscard]] const wire::BehalfT* behalf() const { return behalf_ ? &*behalf_ : nullptr; }

  template <class Reply = wire::DoneT, class Request>
  Async<Reply> ask(Request request) {
    return call<Reply>(connection_, std::move(request), behalf());
  }

  Async<KnownTopic> create_topic(std::string_view name, const TopicSettings& settings,
                                 Creation creation = Creation::asked_for);
  Async<KnownTopic> describe_topic(std::string_view name);
  Async<std::optional<KnownTopic>> find_topic(std::string_view name);
  Async<KnownTopic> alter_topic(std::string_view name, const TopicSettings& settings);
  /// It returns early if `waiter` is cancelled, and the broker then carries on alone.
  Async<> compact_topic(std::string_view name, Waiter& waiter);
  Async<Offset> locate(const KnownTopic& topic, std::uint32_t partition, From from);
  Async<> clean_topic(std::string_view name);
  Async<> delete_topic(std::string_view name);
  /// Visits the topics whose names come after `name` until `visit` returns false, and holds only a
  /// page of them at a time.
  Async<> for_each_topic(std::string name, std::function<Async<bool>(const TopicInfo&)> visit);

  /// Asks for all pages of the group's description, and joins them.
  Async<wire::GroupT> read_group(wire::DescribeGroupT request);
  Async<GroupInfo> describe_group(std::string_view name);
  Async<std::optional<GroupInfo>> find_group(std::string_view name);
  Async<> reset_group(std::string_view name, From to, const GroupScope& scope);
  Async<> delete_group(std::string_view name);
  Async<> evict_member(std::string_view group, std::string_view member);
  Async<> forget_topic(std::string_view group, std::string_view topic);
  /// Visits groups as for_each_topic() visits topics, and holds one group at a time.
  Async<> for_each_group(std::string name, std::function<Async<bool>(const GroupInfo&)> visit);

  Async<BrokerStats> stats();
  /// Each is empty if all is well.
  struct Trouble {
    std::string storing;
    std::string cold;
    std::string rewriting;
  };
  Async<Trouble> trouble();

 private:
  template <class Request>
  Async<KnownTopic> ask_for_topic(Request request);

  Connection& connection_;
  std::optional<wire::BehalfT> behalf_;
};

}  // namespace runnel::async
