// Groups and their members.
#include <boost/algorithm/string/predicate.hpp>

#include "gateway/kafka/call.h"
#include "gateway/net/transport.h"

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

/// Native members make it stable, and are not listed.
DescribeGroups::Group description_of(const Coordinator& coordinator, const GroupInfo& group) {
  return coordinator.describe(group.name)
      .value_or(DescribeGroups::Group{.name = group.name,
                                      .state = group.members > 0 ? "Stable" : "Empty",
                                      .protocol_type = "consumer"});
}

Async<> describe_group(Caller& caller, DescribeGroups::Group& description) {
  const std::optional<GroupInfo> group = co_await caller.admin.find_group(description.name);
  if (group) description = description_of(caller.services.coordinator, *group);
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
  // Each of these ends its client at once, and only this one makes Java show the message.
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
    const Coordinator::Client client{
        caller.header.client, '/' + Address::parse(caller.transport.peer()).host,
        caller.header.version >= first_to_take_an_id, caller.user().name};
    const async::Completion<JoinGroup::Response> joined;
    coordinator.join(request, client, async::now(), joined);
    JoinGroup::Response response = co_await joined.result();
    if (response.error != Code::none) co_return response;
    // It must get no partitions while native members have them.
    status = co_await caller.attempt(confirm_hold(caller.services, request.group), about_a_hold);
    if (status.code == Code::none) co_return response;
    coordinator.leave(request.group, {response.member, request.instance}, async::now());
  }
  co_return JoinGroup::Response{.error = status.code, .member = request.member};
}

Async<SyncGroup::Response> answer(Caller& caller, const SyncGroup& request) {
  if (const Code error = check_group(caller, request.group, Right::read).code; error != Code::none)
    co_return SyncGroup::Response{.error = error};
  const async::Completion<SyncGroup::Response> synced;
  caller.services.coordinator.sync(request, async::now(), synced);
  co_return co_await synced.result();
}

Async<Heartbeat::Response> answer(Caller& caller, const Heartbeat& request) {
  const Code error = check_group(caller, request.group, Right::read).code;
  co_return Heartbeat::Response{
      .error = error != Code::none ? error
                                   : caller.services.coordinator.heartbeat(request, async::now())};
}

Async<LeaveGroup::Response> answer(Caller& caller, const LeaveGroup& request) {
  Coordinator& coordinator = caller.services.coordinator;
  LeaveGroup::Response response{.error = check_group(caller, request.group, Right::read).code};
  if (response.error != Code::none) co_return response;
  if (caller.header.version < first_to_leave_in_numbers)
    response.error = coordinator.leave(request.group, {request.member}, async::now());
  for (const LeaveGroup::Member& member : request.members)
    response.members.push_back(
        {member.id, member.instance, coordinator.leave(request.group, member, async::now())});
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
