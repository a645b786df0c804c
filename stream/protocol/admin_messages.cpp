#include "stream/protocol/admin_messages.h"

#include <sys/statvfs.h>

#include <algorithm>

#include "stream/base/names.h"

namespace runnel {
namespace {

template <class Request>
Request naming(std::string_view kind, std::string_view name) {
  check_name(kind, name);
  Request request;
  request.name = name;
  return request;
}

ClientInfo client_of(const wire::ClientStateT& client) {
  return {fmt::format("{:016x}", client.id),
          client.address,
          client.relayed ? Access::relayed : Access::direct,
          Timestamp{std::chrono::nanoseconds{client.connected_at_ns}},
          client.writers,
          client.subscriptions,
          client.user,
          client.name,
          client.host,
          client.pid};
}

}  // namespace

wire::CreateTopicT create_request(std::string_view topic, const TopicSettings& settings,
                                  Creation creation) {
  auto request = naming<wire::CreateTopicT>("topic", topic);
  request.creation = wire::Creation{raw(creation)};
  request.settings = to_wire(settings);
  return request;
}

wire::DescribeTopicT describe_topic_request(std::string_view topic) {
  return naming<wire::DescribeTopicT>("topic", topic);
}

wire::AlterTopicT alter_request(std::string_view topic, const TopicSettings& settings) {
  auto request = naming<wire::AlterTopicT>("topic", topic);
  request.settings = to_wire(settings);
  return request;
}

wire::DescribeGroupT describe_group_request(std::string_view group) {
  auto request = naming<wire::DescribeGroupT>("group", group);
  request.with_times = true;
  return request;
}

bool add_page(wire::GroupT& group, wire::GroupT page, wire::DescribeGroupT& request) {
  std::ranges::move(page.topics, std::back_inserter(group.topics));
  page.topics = std::move(group.topics);
  group = std::move(page);
  request.first = group.next;
  return group.next != 0;
}

wire::ResetGroupT reset_request(std::string_view group, const std::vector<std::uint64_t>& topics,
                                std::optional<std::uint32_t> partition, From to) {
  auto request = naming<wire::ResetGroupT>("group", group);
  std::vector<std::uint32_t> partitions;
  if (partition) partitions.push_back(*partition);
  for (const std::uint64_t topic : topics)
    request.targets.push_back(
        std::make_unique<wire::LocateT>(locate_request(topic, partitions, to)));
  return request;
}

wire::EvictMemberT evict_request(const GroupInfo& group, std::string_view member) {
  std::vector<std::string> ids;
  for (const auto& [client, since_ack] : group.readers) {
    if (client.id == member || client.name == member) ids.push_back(client.id);
  }
  if (ids.empty()) {
    throw make_error(ErrorCode::conflict, "group {} has no member {}", quote(group.name),
                     quote(member));
  }
  if (ids.size() > 1) {
    throw make_error(ErrorCode::conflict, "{} members of group {} are named {}: give the id of one",
                     ids.size(), quote(group.name), quote(member));
  }
  return {.group = group.name, .member = std::stoull(ids[0], nullptr, 16)};
}

wire::ForgetTopicT forget_request(const GroupInfo& group, const KnownTopic& topic) {
  if (!topics_of(group).contains(topic.info.name)) {
    throw make_error(ErrorCode::conflict, "group {} has no position in topic {}", quote(group.name),
                     quote(topic.info.name));
  }
  return {.group = group.name, .topic = topic.key};
}

std::vector<TopicInfo> from_wire(const wire::TopicPageT& page) {
  std::vector<TopicInfo> topics;
  topics.reserve(page.topics.size());
  for (const auto& topic : page.topics) topics.push_back(from_wire(*topic).info);
  return topics;
}

GroupInfo from_wire(wire::GroupT group) {
  std::ranges::sort(group.topics, {},
                    [](const auto& topic) { return std::string_view{topic->name}; });
  GroupInfo info{group.name, group.members, {}};
  info.described_at = Timestamp{std::chrono::nanoseconds{group.now_ns}};
  const auto since = [&](std::int64_t time) {
    return std::chrono::nanoseconds{time == 0 ? 0 : std::max<std::int64_t>(group.now_ns - time, 0)};
  };
  for (const auto& reader : group.readers) {
    if (reader->client)
      info.readers.push_back({client_of(*reader->client), since(reader->last_ack_ns)});
  }
  for (const auto& topic : group.topics) {
    for (std::uint32_t index = 0; index < topic->positions.size(); ++index) {
      const Offset position = topic->positions[index];
      const Offset end = topic->end_offsets.at(index);
      const std::uint64_t owner = topic->owners.at(index);
      const bool has_position = topic->positioned.at(index);
      const Offset first_unread = std::max(position, topic->first_offsets.at(index));
      const Offset holes = index < topic->holes.size() ? topic->holes[index] : 0;
      info.partitions.push_back({topic->name, index, position, end,
                                 has_position ? end - first_unread - holes : 0,
                                 owner == 0 ? "" : fmt::format("{:016x}", owner),
                                 index < topic->missed.size() ? topic->missed[index] : 0});
      info.partitions.back().has_position = has_position;
      if (index < topic->waiting_since_ns.size() && info.partitions.back().lag > 0)
        info.partitions.back().lag_time = since(topic->waiting_since_ns[index]);
    }
  }
  return info;
}

BrokerStats from_wire(const wire::StatsT& sent) {
  using std::chrono::nanoseconds;
  BrokerStats stats{.trouble = sent.trouble,
                    .rewriting_trouble = sent.rewriting_trouble,
                    .connections = sent.connections,
                    .commits_by_time = sent.commits_by_time,
                    .commit_time = nanoseconds{sent.commit_time_ns},
                    .refused_requests = sent.refused_requests,
                    .refused_connections = sent.refused_connections,
                    .catalog_failures = sent.catalog_failures};
  if (const auto& cold = sent.cold) {
    stats.cold = {cold->location, cold->trouble,       cold->objects,     cold->uploaded_bytes,
                  cold->fetches,  cold->fetched_bytes, cold->cached_bytes};
  }
  for (const auto& client : sent.clients) stats.clients.push_back(client_of(*client));
  std::ranges::sort(stats.clients, {}, &ClientInfo::connected_at);
  return stats;
}

std::set<std::string> topics_of(const GroupInfo& group) {
  std::set<std::string> topics;
  for (const GroupPartition& partition : group.partitions) topics.insert(partition.topic);
  return topics;
}

void measure_disk(const ConnectionInfo& connection, BrokerStats& stats) {
  struct statvfs disk{};
  if (connection.access != Access::direct ||
      ::statvfs(connection.data_directory.c_str(), &disk) != 0)
    return;
  stats.disk_bytes = disk.f_blocks * disk.f_frsize;
  stats.disk_free_bytes = (disk.f_flag & ST_RDONLY) != 0 ? 0 : disk.f_bavail * disk.f_frsize;
}

}  // namespace runnel
