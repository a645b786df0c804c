#include <runnel/admin.h>

#include <algorithm>
#include <thread>

#include "stream/client.h"
#include "stream/protocol/admin_messages.h"
#include "stream/protocol/console_link.h"
#include "stream/protocol/credentials.h"
#include "stream/protocol/store_tie.h"
#include "stream/protocol/user_messages.h"

namespace runnel {
namespace {

template <class Request>
UserInfo ask_for_user(Client& client, Request request) {
  KnownUser user = from_wire(client.request<wire::UserT>(std::move(request)));
  return std::move(static_cast<UserInfo&>(user));
}

}  // namespace

Admin::Admin(std::string_view broker, const ClientOptions& options)
    : client_{std::make_shared<Client>(broker, options)} {}

ConnectionInfo Admin::connection() const { return client_->info(); }

BrokerStats Admin::stats() {
  BrokerStats stats = from_wire(client_->request<wire::StatsT>(wire::GetStatsT{}));
  measure_disk(connection(), stats);
  return stats;
}

std::string Admin::console_link() {
  // Runnel 0.2.0 would close the connection each time that the request was sent again.
  StoreTie::Run run;
  client_->loop().run([&] { run = client_->connection().options().store_tie->last_run(); });
  if (!run.is_remembered)
    throw Error{ErrorCode::unsupported_version, "the broker is too old to give links: upgrade it"};
  const auto link = client_->request<wire::ConsoleLinkT>(wire::ConsoleLinkT{});
  Address address = Address::parse(link.address);
  // A gateway that listens everywhere is where this client has found the broker.
  if (address.host == "0.0.0.0" || address.host == "::")
    client_->loop().run([&] { address.host = client_->connection().broker().host; });
  return sign_in_link(link.tls, address.to_string(), link.code);
}

TopicInfo Admin::create_topic(std::string_view name, const TopicSettings& settings) {
  return client_->create_topic(name, settings).info;
}

std::vector<TopicInfo> Admin::list_topics() {
  std::vector<TopicInfo> topics;
  while (true) {
    auto page = list_topics_after(topics.empty() ? "" : topics.back().name);
    if (page.empty()) return topics;
    std::ranges::move(page, std::back_inserter(topics));
  }
}

std::vector<TopicInfo> Admin::list_topics_after(std::string_view name, std::string_view pattern) {
  return from_wire(client_->request<wire::TopicPageT>(
      wire::ListTopicsT{.after = std::string{name}, .pattern = std::string{pattern}}));
}

std::vector<std::string> Admin::list_groups_after(std::string_view name) {
  return client_->request<wire::GroupPageT>(wire::ListGroupsT{.after = std::string{name}}).names;
}

TopicInfo Admin::describe_topic(std::string_view name) { return client_->find_topic(name).info; }

TopicInfo Admin::alter_topic(std::string_view name, const TopicSettings& settings) {
  return from_wire(client_->request<wire::TopicStateT>(alter_request(name, settings))).info;
}

std::vector<GroupInfo> Admin::list_groups() {
  std::vector<GroupInfo> groups;
  for (std::string after;;) {
    const std::vector<std::string> names = list_groups_after(after);
    if (names.empty()) return groups;
    after = names.back();
    for (const std::string& name : names) {
      try {
        groups.push_back(describe_group(name));
      } catch (const Error& error) {
        if (error.code() != ErrorCode::unknown_group) throw;  // Otherwise it has just been deleted.
      }
    }
  }
}

GroupInfo Admin::describe_group(std::string_view name) {
  wire::DescribeGroupT request = describe_group_request(name);
  wire::GroupT group;
  while (add_page(group, client_->request<wire::GroupT>(request), request)) continue;
  return from_wire(std::move(group));
}

GroupInfo Admin::reset_group(std::string_view name, From to, const GroupScope& scope) {
  std::vector<std::uint64_t> keys;
  for (const std::string& topic :
       scope.topic ? std::set{*scope.topic} : topics_of(describe_group(name)))
    keys.push_back(client_->find_topic(topic).key);
  client_->request(reset_request(name, keys, scope.partition, to));
  return describe_group(name);
}

void Admin::delete_group(std::string_view name) {
  client_->request(wire::DeleteGroupT{.name = describe_group(name).name});
}

void Admin::evict_member(std::string_view group, std::string_view member) {
  client_->request(evict_request(describe_group(group), member));
}

void Admin::forget_topic(std::string_view group, std::string_view topic) {
  const GroupInfo before = describe_group(group);
  client_->request(forget_request(before, client_->find_topic(topic)));
}

// These go by key, so that a request that is resent cannot hit a new topic of the same name.

TopicInfo Admin::compact_topic(std::string_view name) {
  for (wire::CompactTopicT request{.topic = client_->find_topic(name).key};;) {
    const auto progress = client_->request<wire::CompactingT>(request);
    if (progress.done) return describe_topic(name);
    request.goal = progress.goal;
    std::this_thread::sleep_for(compaction_poll_interval);
  }
}

void Admin::clean_topic(std::string_view name) {
  client_->request(wire::CleanTopicT{.topic = client_->find_topic(name).key});
}

void Admin::delete_topic(std::string_view name) {
  client_->request(wire::DeleteTopicT{.topic = client_->find_topic(name).key});
}

std::string Admin::create_user(std::string_view name, const UserLimits& limits) {
  std::string token = new_token(name);
  ask_for_user(*client_, create_user_request(name, token, limits));
  return token;
}

std::vector<UserInfo> Admin::list_users() {
  std::vector<UserInfo> users;
  for (wire::ListUsersT request;; request.after = users.back().name) {
    const auto page = client_->request<wire::UserPageT>(request);
    if (page.users.empty()) return users;
    for (const auto& user : page.users) users.push_back(from_wire(*user));
  }
}

UserInfo Admin::describe_user(std::string_view name) {
  return ask_for_user(*client_, describe_user_request(name));
}

UserInfo Admin::alter_user(std::string_view name, const UserLimits& limits) {
  return ask_for_user(*client_, alter_user_request(name, limits));
}

std::string Admin::rotate_token(std::string_view name, std::chrono::milliseconds overlap) {
  std::string token = new_token(name);
  ask_for_user(*client_, rotate_request(name, token, overlap));
  return token;
}

UserInfo Admin::grant(std::string_view name, Right right, const RightScope& scope) {
  return ask_for_user(*client_, grant_request(name, right, scope));
}

UserInfo Admin::revoke(std::string_view name, Right right, const RightScope& scope) {
  return ask_for_user(*client_, revoke_request(describe_user(name), right, scope));
}

void Admin::delete_user(std::string_view name) {
  client_->request(wire::DeleteUserT{.name = describe_user(name).name});
}

}  // namespace runnel
