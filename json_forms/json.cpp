#include "json_forms/json.h"

#include <fmt/chrono.h>

#include "stream/base/base64.h"
#include "stream/base/durability.h"
#include "stream/base/item_states.h"
#include "stream/base/names.h"
#include "stream/base/rights.h"
#include "stream/base/text.h"
#include "stream/base/topic_settings.h"

namespace runnel::json_forms {
namespace {

// Boost.JSON writes every other number with an exponent.
std::int64_t milliseconds_in(std::chrono::nanoseconds time) { return time / 1ms; }

}  // namespace

void set_bytes(boost::json::object& object, std::string_view name, std::string_view bytes) {
  if (is_absent(bytes)) {
    object[name] = nullptr;
  } else if (is_utf8(bytes)) {
    object[name] = bytes;
  } else {
    object[std::string{name} + "_base64"] = to_base64(bytes);
  }
}

std::string format_time(Timestamp time) {
  constexpr std::int64_t billion = 1'000'000'000;
  const std::int64_t fraction = (time.time_since_epoch().count() % billion + billion) % billion;
  const std::time_t seconds =
      std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:09}Z", fmt::gmtime(seconds), fraction);
}

void set_content(boost::json::object& object, std::optional<std::string_view> key,
                 std::string_view value, HeadersView headers) {
  set_bytes(object, "key", key.value_or(absent));
  set_bytes(object, "value", value);
  boost::json::array& list = object["headers"].emplace_array();
  for (const Header header : headers) {
    boost::json::object& entry = list.emplace_back(boost::json::object{}).as_object();
    set_bytes(entry, "name", header.name);
    set_bytes(entry, "value", header.value);
  }
}

boost::json::object place_of(const RecordView& record) {
  return {{"topic", record.topic},
          {"partition", record.partition},
          {"offset", record.offset},
          {"timestamp", format_time(record.timestamp)},
          {"id", record.id().to_string()}};
}

boost::json::value to_json(const RecordView& record) {
  boost::json::object object = place_of(record);
  set_content(object, record.key, record.value, record.headers);
  return object;
}

boost::json::value to_json(const TopicInfo& topic) {
  boost::json::array partitions;
  for (const PartitionInfo& partition : topic.partitions) {
    partitions.push_back({{"index", partition.index},
                          {"id", topic.partition_id(partition.index).to_string()},
                          {"first_offset", partition.first_offset},
                          {"end_offset", partition.end_offset}});
  }
  boost::json::object object{{"name", topic.name},
                             {"id", topic.id.to_string()},
                             {"durability", format_durability(topic.durability)}};
  for_each_topic_setting([&]<class Value, class Wire>(const TopicSetting<Value, Wire>& setting) {
    if constexpr (std::is_same_v<Value, Compression>) {
      object[setting.stored_name] = format_compression(topic.*setting.value);
    } else {
      object[setting.stored_name] = setting.to_number(topic.*setting.value);
    }
  });
  object.insert({{"records", topic.records()},
                 {"bytes", topic.bytes},
                 {"cold_bytes", topic.cold_bytes},
                 {"committed_bytes", topic.committed_bytes},
                 {"open_writers", topic.open_writers}});
  object["partitions"] = std::move(partitions);
  return object;
}

boost::json::value position_of(const GroupPartition& partition) {
  return partition.has_position ? boost::json::value(partition.position) : boost::json::value{};
}

boost::json::value to_json(const GroupInfo& group) {
  boost::json::array partitions;
  for (const GroupPartition& entry : group.partitions) {
    partitions.push_back({{"topic", entry.topic},
                          {"partition", entry.partition},
                          {"position", position_of(entry)},
                          {"end_offset", entry.end_offset},
                          {"lag", entry.lag},
                          {"lag_ms", milliseconds_in(entry.lag_time)},
                          {"missed", entry.missed},
                          {"member", entry.member.empty() ? boost::json::value{}
                                                          : boost::json::value(entry.member)}});
  }
  boost::json::array readers;
  for (const auto& [client, since_ack] : group.readers) {
    readers.push_back({{"id", client.id},
                       {"name", client.name},
                       {"host", client.host},
                       {"pid", client.pid},
                       {"user", client.user},
                       {"since_ack_ms", milliseconds_in(since_ack)}});
  }
  return {{"name", group.name},
          {"members", group.members},
          {"lag", group.lag()},
          {"lag_ms", milliseconds_in(group.lag_time())},
          {"missed", group.missed()},
          {"readers", std::move(readers)},
          {"partitions", std::move(partitions)}};
}

boost::json::value to_json(const ClientInfo& client) {
  return {{"id", client.id},
          {"name", client.name},
          {"host", client.host},
          {"pid", client.pid},
          {"user", client.user},
          {"address", client.address},
          {"access", client.access == Access::direct ? "direct" : "relayed"},
          {"connected_at", format_time(client.connected_at)},
          {"writers", client.writers},
          {"subscriptions", client.subscriptions}};
}

boost::json::value to_json(const ListedItem& item) {
  return {{"id", item.id},
          {"state", queue::format_item_state(item.state)},
          {"tries", item.tries},
          {"until", item.until ? boost::json::value(format_time(*item.until)) : nullptr}};
}

boost::json::value to_json(const QueueInfo& queue) {
  return {{"name", queue.name},
          {"ready", queue.ready},
          {"leased", queue.leased},
          {"delayed", queue.delayed},
          {"dead", queue.dead},
          {"floor", queue.floor},
          {"max_tries", queue.max_tries},
          {"backoff_ms", queue.backoff.count()},
          {"max_backoff_ms", queue.max_backoff.count()},
          {"dead_letter_topic", std::string{dead_letter_prefix} + queue.name}};
}

boost::json::value to_json(const UserInfo& user) {
  boost::json::array permissions;
  for (const auto& [right, on, pattern] : user.permissions) {
    permissions.push_back(
        {{"right", format_right(right)}, {on == On::topic ? "topic" : "group", pattern}});
  }
  return {{"name", user.name},
          {"permissions", std::move(permissions)},
          {"max_connections", user.max_connections},
          {"max_bytes_per_second", user.max_bytes_per_second},
          {"old_tokens_until", user.old_tokens_until
                                   ? boost::json::value(format_time(*user.old_tokens_until))
                                   : boost::json::value{}}};
}

}  // namespace runnel::json_forms
