#include <runnel/admin.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <set>

#include "stream/client.h"
#include "stream/names.h"

namespace runnel {

Admin::Admin(std::string_view broker, const ClientOptions& options)
    : client_{std::make_shared<Client>(broker, options)} {}

ConnectionInfo Admin::connection() const { return client_->info(); }

BrokerStats Admin::stats() {
  const auto sent = client_->request<wire::StatsT>(wire::GetStatsT{});
  BrokerStats stats{.trouble = sent.trouble,
                    .connections = sent.connections,
                    .commits_by_time = sent.commits_by_time,
                    .commit_time = Duration{sent.commit_time_ns},
                    .refused_requests = sent.refused_requests,
                    .refused_connections = sent.refused_connections,
                    .catalog_failures = sent.catalog_failures};
  for (const auto& client : sent.clients) {
    stats.clients.push_back({fmt::format("{:016x}", client->id), client->address,
                             client->relayed ? Access::relayed : Access::direct,
                             Timestamp{Duration{client->connected_at_ns}}, client->writers,
                             client->subscriptions});
  }
  std::ranges::sort(stats.clients, {}, &ClientInfo::connected_at);
  // Here, since a network file system could keep the broker's thread waiting.
  const ConnectionInfo info = connection();
  if (struct statvfs disk{};
      info.access == Access::direct && ::statvfs(info.data_directory.c_str(), &disk) == 0) {
    stats.disk_bytes = disk.f_blocks * disk.f_frsize;
    stats.disk_free_bytes = (disk.f_flag & ST_RDONLY) != 0 ? 0 : disk.f_bavail * disk.f_frsize;
  }
  return stats;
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
  const auto page = client_->request<wire::TopicPageT>(
      wire::ListTopicsT{.after = std::string{name}, .pattern = std::string{pattern}});
  std::vector<TopicInfo> topics;
  topics.reserve(page.topics.size());
  for (const auto& topic : page.topics) topics.push_back(from_wire(*topic).info);
  return topics;
}

std::vector<std::string> Admin::list_groups_after(std::string_view name) {
  return client_->request<wire::GroupPageT>(wire::ListGroupsT{.after = std::string{name}}).names;
}

TopicInfo Admin::describe_topic(std::string_view name) { return client_->find_topic(name).info; }

TopicInfo Admin::alter_topic(std::string_view name, const TopicSettings& settings) {
  check_name("topic", name);
  wire::AlterTopicT message;
  message.name = name;
  message.settings = to_wire(settings);
  return from_wire(client_->request<wire::TopicStateT>(std::move(message))).info;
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
  check_name("group", name);
  auto group = client_->request<wire::GroupT>(wire::DescribeGroupT{.name = std::string{name}});
  std::ranges::sort(group.topics, {},
                    [](const auto& topic) { return std::string_view{topic->name}; });
  GroupInfo info{group.name, group.members, {}};
  for (const auto& topic : group.topics) {
    for (std::uint32_t index = 0; index < topic->positions.size(); ++index) {
      const Offset position = topic->positions[index];
      const Offset end = topic->end_offsets.at(index);
      const std::uint64_t owner = topic->owners.at(index);
      info.partitions.push_back({topic->name, index, position, end,
                                 end - std::max(position, topic->first_offsets.at(index)),
                                 owner == 0 ? "" : fmt::format("{:016x}", owner),
                                 index < topic->missed.size() ? topic->missed[index] : 0});
    }
  }
  return info;
}

GroupInfo Admin::reset_group(std::string_view name, From to, const GroupScope& scope) {
  std::set<std::string> topics;
  if (scope.topic) {
    topics.insert(*scope.topic);
  } else {
    for (const GroupPartition& partition : describe_group(name).partitions)
      topics.insert(partition.topic);
  }
  wire::ResetGroupT message;
  message.name = name;
  std::vector<std::uint32_t> partitions;
  if (scope.partition) partitions.push_back(*scope.partition);
  for (const std::string& topic : topics) {
    message.targets.push_back(std::make_unique<wire::LocateT>(
        locate_request(client_->find_topic(topic).key, partitions, to)));
  }
  client_->request(std::move(message));
  return describe_group(name);
}

void Admin::delete_group(std::string_view name) {
  client_->request(wire::DeleteGroupT{.name = describe_group(name).name});
}

// These go by key, so that a request that is resent cannot hit a new topic of the same name.

void Admin::clean_topic(std::string_view name) {
  client_->request(wire::CleanTopicT{.topic = client_->find_topic(name).key});
}

void Admin::delete_topic(std::string_view name) {
  client_->request(wire::DeleteTopicT{.topic = client_->find_topic(name).key});
}

}  // namespace runnel
