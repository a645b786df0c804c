#pragma once

#include <runnel/admin.h>
#include <runnel/consumer.h>
#include <runnel/producer.h>

namespace runnel::gateway {

/// The HTTP gateway's lines to the broker. Any thread may use them.
struct Clients {
  Admin admin;
  Producer producer;
  Consumer consumer;
};

inline std::optional<TopicInfo> find_topic(Admin& admin, std::string_view name) try {
  return admin.describe_topic(name);
} catch (const Error& error) {
  if (error.code() != ErrorCode::unknown_topic) throw;
  return std::nullopt;
}

inline std::optional<GroupInfo> find_group(Admin& admin, std::string_view name) try {
  return admin.describe_group(name);
} catch (const Error& error) {
  if (error.code() != ErrorCode::unknown_group) throw;
  return std::nullopt;
}

/// Why the broker cannot store now, if it cannot.
inline std::optional<std::string> storage_trouble(Admin& admin) {
  const BrokerStats stats = admin.stats();
  if (!stats.trouble.empty()) return stats.trouble;
  if (stats.disk_free_bytes < 1_MiB) return "the data directory is full or read-only";
  return std::nullopt;
}

/// How many records the topic has had since it was made.
inline std::uint64_t committed_records(const TopicInfo& topic) {
  std::uint64_t records = 0;
  for (const PartitionInfo& partition : topic.partitions) records += partition.end_offset;
  return records;
}

/// Visits the topics whose names come after `name` until `visit` returns false, and holds only a
/// page of them at a time.
template <class Visitor>
void for_each_topic(Admin& admin, std::string_view name, const Visitor& visit) {
  for (auto page = admin.list_topics_after(name); !page.empty();
       page = admin.list_topics_after(page.back().name)) {
    for (const TopicInfo& topic : page) {
      if (!visit(topic)) return;
    }
  }
}

/// The same for groups, of which it holds one at a time.
template <class Visitor>
void for_each_group(Admin& admin, std::string_view name, const Visitor& visit) {
  for (auto page = admin.list_groups_after(name); !page.empty();
       page = admin.list_groups_after(page.back())) {
    for (const std::string& listed : page) {
      if (const auto group = find_group(admin, listed); group && !visit(*group)) return;
    }
  }
}

}  // namespace runnel::gateway
