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

Async<> describe_group(Requester& requester, DescribeGroups::Group& description) {
  const std::optional<GroupInfo> group = co_await requester.admin.find_group(description.name);
  if (!group) co_return;
  description = description_of(requester.services.coordinator, *group);
  const TopicFilter filter{requester.user(), TopicFilter::Role::onlooker,
                           description.protocol_type == consumer_protocol_type};
  for (DescribeGroups::Member& member : description.members) {
    filter.filter_subscription(member.metadata, description.protocol);
    filter.filter_assignment(member.assignment);
  }
}

// The leader is not shown topics that its user may not know of. It could not have assigned them
// anyway.
void filter_members(const Requester& requester, const JoinGroup& request,
                    JoinGroup::Response& response) {
  const TopicFilter filter{requester.user(), TopicFilter::Role::member,
                           request.protocol_type == consumer_protocol_type};
  for (JoinGroup::Member& member : response.members)
    filter.filter_subscription(member.metadata, response.protocol);
}

bool is_chosen(const std::vector<std::string>& filter, const std::string& word) {
  return filter.empty() || std::ranges::any_of(filter, [&](const std::string& one) {
           return boost::iequals(one, word);
         });
}

Async<> delete_group(Requester& requester, const std::string& name) {
  requester.user().require(Right::manage, On::group, name);
  co_await requester.admin.delete_group(name);
}

}  // namespace

Async<FindCoordinator::Response> answer(Requester& requester, const FindCoordinator& request) {
  // Either code makes a client give up at once. Java's client shows the message only with
  // `unsupported_version`.
  const Code final =
      requester.is_java ? Code::unsupported_version : Code::transactional_id_authorization_failed;
  const Status status = request.is_for_transactions
                            ? Status{final, std::string{no_transactions}}
                            : check_group(requester, request.name, std::nullopt);
  if (status.code != Code::none)
    co_return FindCoordinator::Response{
        .error = status.code, .message = status.message, .node = -1, .port = -1};
  const Address address = requester.advertised();
  co_return FindCoordinator::Response{
      .node = requester.node(), .host = address.host, .port = address.port};
}

Async<JoinGroup::Response> answer(Requester& requester, const JoinGroup& request) {
  Coordinator& coordinator = requester.services.coordinator;
  Status status = check_group(requester, request.group, Right::read);
  if (status.code == Code::none) {
    Coordinator::Client client = requester.as_client();
    client.takes_an_id_first = requester.header.version >= first_to_take_an_id;
    const async::Completion<JoinGroup::Response> joined;
    coordinator.join(request, client, requester.loop().now(), joined);
    JoinGroup::Response response = co_await joined.result();
    if (requester.note_verdict(request.member, response.error) != Code::none) co_return response;
    filter_members(requester, request, response);
    // The member must get no partitions while native members have them, so the broker has to
    // confirm the hold first.
    status =
        co_await requester.attempt(confirm_hold(requester.services, request.group), about_a_hold);
    if (status.code == Code::none) co_return response;
    coordinator.leave(request.group, {response.member, request.instance}, requester.loop().now());
  }
  co_return JoinGroup::Response{.error = status.code, .member = request.member};
}

Async<SyncGroup::Response> answer(Requester& requester, const SyncGroup& request) {
  if (const Code error = check_group(requester, request.group, Right::read).code;
      error != Code::none)
    co_return SyncGroup::Response{.error = error};
  const bool is_of_consumers = requester.services.coordinator.is_of_consumers(request.group);
  const async::Completion<SyncGroup::Response> synced;
  requester.services.coordinator.sync(request, requester.loop().now(), synced);
  SyncGroup::Response response = co_await synced.result();
  requester.note_verdict(request.member, response.error);
  // A static member inherits the assignment of its predecessor, which may have been another user's.
  const TopicFilter filter{requester.user(), TopicFilter::Role::member, is_of_consumers};
  filter.filter_assignment(response.assignment);
  co_return response;
}

Async<Heartbeat::Response> answer(Requester& requester, const Heartbeat& request) {
  Code error = check_group(requester, request.group, Right::read).code;
  if (error == Code::none)
    error = requester.services.coordinator.heartbeat(request, requester.loop().now());
  co_return Heartbeat::Response{.error = requester.note_verdict(request.member, error)};
}

Async<LeaveGroup::Response> answer(Requester& requester, const LeaveGroup& request) {
  Coordinator& coordinator = requester.services.coordinator;
  LeaveGroup::Response response{.error = check_group(requester, request.group, Right::read).code};
  if (response.error != Code::none) co_return response;
  if (requester.header.version < first_to_leave_in_numbers)
    response.error = coordinator.leave(request.group, {request.member}, requester.loop().now());
  for (const LeaveGroup::Member& member : request.members) {
    if (requester.turn.is_over()) co_await requester.turn.give_way();
    response.members.push_back({member.id, member.instance,
                                coordinator.leave(request.group, member, requester.loop().now())});
  }
  co_return response;
}

Async<ListGroups::Response> answer(Requester& requester, const ListGroups& request) {
  ListGroups::Response response;
  const auto add = [&](const GroupInfo& group) -> Async<bool> {
    const DescribeGroups::Group description = description_of(requester.services.coordinator, group);
    const ListGroups::Group entry{group.name, description.protocol_type, description.state};
    if (is_chosen(request.states, entry.state) && is_chosen(request.types, entry.type))
      response.groups.push_back(entry);
    co_return true;
  };
  const std::string from_the_first;
  const Status status = co_await requester.attempt(
      requester.admin.for_each_group(from_the_first, add), about_a_group);
  response.error = status.code;
  co_return response;
}

Async<DescribeGroups::Response> answer(Requester& requester, const DescribeGroups& request) {
  DescribeGroups::Response response;
  for (std::set<std::string_view> seen; const std::string& name : request.groups) {
    if (!seen.insert(name).second) continue;
    DescribeGroups::Group& description =
        response.groups.emplace_back(DescribeGroups::Group{.name = name, .state = "Dead"});
    const Status status =
        co_await requester.attempt(describe_group(requester, description), about_a_group);
    description.error = status.code;
  }
  co_return response;
}

Async<DeleteGroups::Response> answer(Requester& requester, const DeleteGroups& request) {
  DeleteGroups::Response response;
  for (const std::string& name : request.groups) {
    const Status status = co_await requester.attempt(delete_group(requester, name), about_a_group);
    response.groups.push_back({name, status.code});
  }
  co_return response;
}

}  // namespace runnel::kafka
