// Groups and their members.
#include <boost/algorithm/string/predicate.hpp>

#include "gateway/kafka/call.h"
#include "gateway/kafka/wire/consumer_protocol.h"

namespace runnel::kafka {
namespace {

constexpr Version first_to_take_an_id = 4;
constexpr Version first_to_leave_in_numbers = 3;
constexpr Meanings about_a_hold{.invalid_name = Code::invalid_group_id,
                                .conflict = Code::inconsistent_group_protocol,
                                .unavailable = Code::coordinator_not_available};

Async<> confirm_hold(Services& services, const std::string& group) {
  wire::HoldGroupT request = services.coordinator.hold_of(group);
  co_await services.clients.admin.ask(std::move(request));
}

/// A group that has native members is shown as stable, but those members are not listed.
DescribeGroups::Group description_of(const Coordinator& coordinator, const GroupInfo& group) {
  return coordinator.describe(group.name)
      .value_or(DescribeGroups::Group{.name = group.name,
                                      .state = group.members > 0 ? "Stable" : "Empty",
                                      .protocol_type = "consumer"});
}

Async<> describe_group(Caller& caller, DescribeGroups::Group& description) {
  const std::optional<GroupInfo> group = co_await caller.admin.find_group(description.name);
  if (!group) co_return;
  description = description_of(caller.services.coordinator, *group);
  const TopicFilter filter{caller.user(), TopicFilter::Role::onlooker,
                           description.protocol_type == consumer_protocol_type};
  for (DescribeGroups::Member& member : description.members) {
    filter.filter_subscription(member.metadata, description.protocol);
    filter.filter_assignment(member.assignment);
  }
}

// The leader is not shown topics that its user may not know of. It could not have assigned them
// anyway.
void filter_members(const Caller& caller, const JoinGroup& request, JoinGroup::Response& response) {
  const TopicFilter filter{caller.user(), TopicFilter::Role::member,
                           request.protocol_type == consumer_protocol_type};
  for (JoinGroup::Member& member : response.members)
    filter.filter_subscription(member.metadata, response.protocol);
}

bool is_chosen(const std::vector<std::string>& filter, const std::string& word) {
  return filter.empty() || std::ranges::any_of(filter, [&](const std::string& one) {
           return boost::iequals(one, word);
         });
}

Async<> delete_group(Caller& caller, const std::string& name) {
  caller.user().require(Right::manage, On::group, name);
  co_await caller.admin.delete_group(name);
}

}  // namespace

Async<FindCoordinator::Response> answer(Caller& caller, const FindCoordinator& request) {
  // Either code makes a client give up at once. Java's client shows the message only with
  // `unsupported_version`.
  const Code final =
      caller.is_java ? Code::unsupported_version : Code::transactional_id_authorization_failed;
  const Status status = request.is_for_transactions
                            ? Status{final, std::string{no_transactions}}
                            : check_group(caller, request.name, std::nullopt);
  if (status.code != Code::none)
    co_return FindCoordinator::Response{
        .error = status.code, .message = status.message, .node = -1, .port = -1};
  const Address address = caller.advertised();
  co_return FindCoordinator::Response{
      .node = caller.node(), .host = address.host, .port = address.port};
}

Async<JoinGroup::Response> answer(Caller& caller, const JoinGroup& request) {
  Coordinator& coordinator = caller.services.coordinator;
  Status status = check_group(caller, request.group, Right::read);
  if (status.code == Code::none) {
    Coordinator::Client client = caller.as_client();
    client.takes_an_id_first = caller.header.version >= first_to_take_an_id;
    const async::Completion<JoinGroup::Response> joined;
    coordinator.join(request, client, caller.loop().now(), joined);
    JoinGroup::Response response = co_await joined.result();
    if (caller.note_verdict(request.member, response.error) != Code::none) co_return response;
    filter_members(caller, request, response);
    // The member must get no partitions while native members have them, so the broker has to
    // confirm the hold first.
    status = co_await caller.attempt(confirm_hold(caller.services, request.group), about_a_hold);
    if (status.code == Code::none) co_return response;
    coordinator.leave(request.group, {response.member, request.instance}, caller.loop().now());
  }
  co_return JoinGroup::Response{.error = status.code, .member = request.member};
}

Async<SyncGroup::Response> answer(Caller& caller, const SyncGroup& request) {
  if (const Code error = check_group(caller, request.group, Right::read).code; error != Code::none)
    co_return SyncGroup::Response{.error = error};
  const bool is_of_consumers = caller.services.coordinator.is_of_consumers(request.group);
  const async::Completion<SyncGroup::Response> synced;
  caller.services.coordinator.sync(request, caller.loop().now(), synced);
  SyncGroup::Response response = co_await synced.result();
  caller.note_verdict(request.member, response.error);
  // A static member inherits the assignment of its predecessor, which may have been another user's.
  const TopicFilter filter{caller.user(), TopicFilter::Role::member, is_of_consumers};
  filter.filter_assignment(response.assignment);
  co_return response;
}

Async<Heartbeat::Response> answer(Caller& caller, const Heartbeat& request) {
  Code error = check_group(caller, request.group, Right::read).code;
  if (error == Code::none)
    error = caller.services.coordinator.heartbeat(request, caller.loop().now());
  co_return Heartbeat::Response{.error = caller.note_verdict(request.member, error)};
}

Async<LeaveGroup::Response> answer(Caller& caller, const LeaveGroup& request) {
  Coordinator& coordinator = caller.services.coordinator;
  LeaveGroup::Response response{.error = check_group(caller, request.group, Right::read).code};
  if (response.error != Code::none) co_return response;
  if (caller.header.version < first_to_leave_in_numbers)
    response.error = coordinator.leave(request.group, {request.member}, caller.loop().now());
  for (const LeaveGroup::Member& member : request.members) {
    if (caller.turn.is_over()) co_await caller.turn.give_way();
    response.members.push_back({member.id, member.instance,
                                coordinator.leave(request.group, member, caller.loop().now())});
  }
  co_return response;
}

Async<ListGroups::Response> answer(Caller& caller, const ListGroups& request) {
  ListGroups::Response response;
  const auto add = [&](const GroupInfo& group) -> Async<bool> {
    const DescribeGroups::Group description = description_of(caller.services.coordinator, group);
    const ListGroups::Group entry{group.name, description.protocol_type, description.state};
    if (is_chosen(request.states, entry.state) && is_chosen(request.types, entry.type))
      response.groups.push_back(entry);
    co_return true;
  };
  const std::string from_the_first;
  const Status status =
      co_await caller.attempt(caller.admin.for_each_group(from_the_first, add), about_a_group);
  response.error = status.code;
  co_return response;
}

Async<DescribeGroups::Response> answer(Caller& caller, const DescribeGroups& request) {
  DescribeGroups::Response response;
  for (std::set<std::string_view> seen; const std::string& name : request.groups) {
    if (!seen.insert(name).second) continue;
    DescribeGroups::Group& description =
        response.groups.emplace_back(DescribeGroups::Group{.name = name, .state = "Dead"});
    const Status status =
        co_await caller.attempt(describe_group(caller, description), about_a_group);
    description.error = status.code;
  }
  co_return response;
}

Async<DeleteGroups::Response> answer(Caller& caller, const DeleteGroups& request) {
  DeleteGroups::Response response;
  for (const std::string& name : request.groups) {
    const Status status = co_await caller.attempt(delete_group(caller, name), about_a_group);
    response.groups.push_back({name, status.code});
  }
  co_return response;
}

}  // namespace runnel::kafka
