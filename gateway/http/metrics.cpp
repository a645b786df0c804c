#include <fmt/format.h>

#include <deque>

#include "gateway/http/services.h"

namespace runnel::gateway {
namespace {

/// Prometheus wants the samples of a family to stand together, so each family gathers its own text.
class Family {
 public:
  Family(std::string_view name, std::string_view type, std::string_view help)
      : name_{name},
        text_{fmt::format("# HELP runnel_{0} {1}\n# TYPE runnel_{0} {2}\n", name, help, type)} {}

  template <class Number>
  void sample(Number value, std::string_view labels = "", std::string_view suffix = "") {
    text_ += fmt::format("runnel_{}{}{} {}\n", name_, suffix,
                         labels.empty() ? "" : fmt::format("{{{}}}", labels), value);
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string_view name_;
  std::string text_;
};

class Exposition {
 public:
  explicit Exposition(async::MemoryBudget::Share& memory) : memory_{memory} {}

  Family& family(std::string_view name, std::string_view type, std::string_view help) {
    return families_.emplace_back(name, type, help);
  }

  void count_memory() {
    std::size_t bytes = 0;
    for (const Family& one : families_) bytes += one.text().capacity();
    memory_.grow_to(2 * bytes);
  }

  std::string take_text() {
    std::string text;
    for (; !families_.empty(); families_.pop_front()) text += families_.front().text();
    return text;
  }

 private:
  async::MemoryBudget::Share& memory_;
  std::deque<Family> families_;
};

using Seconds = std::chrono::duration<double>;

/// How many records the topic has had since it was made.
std::uint64_t committed_records(const TopicInfo& topic) {
  std::uint64_t records = 0;
  for (const PartitionInfo& partition : topic.partitions) records += partition.end_offset;
  return records;
}

// Line feeds need no escaping here, since no name can have one.
std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char character : value) {
    if (character == '"' || character == '\\') text += '\\';
    text += character;
  }
  return text + '"';
}

Async<> add_topics(Exposition& out, async::Admin& admin) {
  Family& records =
      out.family("topic_records_total", "counter", "Records committed since the topic was made.");
  Family& bytes =
      out.family("topic_bytes_total", "counter", "Bytes committed since the topic was made.");
  Family& stored_records = out.family("topic_stored_records", "gauge", "Records that can be read.");
  Family& stored_bytes =
      out.family("topic_stored_bytes", "gauge", "Bytes of the batches that can be read.");
  Family& cold_bytes =
      out.family("topic_cold_bytes", "gauge", "The part of those that is in the cold store.");
  const auto add = [&](const TopicInfo& topic) -> Async<bool> {
    const std::string name = label("topic", topic.name);
    records.sample(committed_records(topic), name);
    bytes.sample(topic.committed_bytes, name);
    stored_records.sample(topic.records(), name);
    stored_bytes.sample(topic.bytes, name);
    if (topic.cold_after > 0ms || topic.cold_bytes > 0) cold_bytes.sample(topic.cold_bytes, name);
    out.count_memory();
    co_return true;
  };
  co_await admin.for_each_topic("", add);
}

Async<> add_groups(Exposition& out, async::Admin& admin) {
  Family& lag =
      out.family("group_lag_records", "gauge", "Stored records ahead of the group's positions.");
  Family& missed = out.family("group_missed_records_total", "counter",
                              "Records that were deleted before the group had acked them.");
  Family& unplaced = out.family("group_partitions_without_position", "gauge",
                                "Partitions in which the group has no position, and so no lag.");
  Family& lag_time = out.family("group_lag_seconds", "gauge",
                                "Age of the oldest record that the group has not acked.");
  Family& since_ack = out.family("group_member_since_ack_seconds", "gauge",
                                 "Time since the member last acked, or else joined.");
  Family& member_lag = out.family("group_member_lag_seconds", "gauge",
                                  "Age of the oldest unacked record in the member's partitions.");
  Family& members = out.family("group_members", "gauge", "Readers in the group.");
  const auto add = [&](const GroupInfo& group) -> Async<bool> {
    const std::string name = label("group", group.name);
    std::map<std::string_view, GroupPartition> sums;
    std::map<std::string_view, std::size_t> without_position;
    std::map<std::string_view, Duration> lag_by_member;
    for (const GroupPartition& partition : group.partitions) {
      lag_by_member[partition.member] =
          std::max(lag_by_member[partition.member], partition.lag_time);
      if (!partition.has_position) ++without_position[partition.topic];
      sums[partition.topic].lag += partition.lag;
      sums[partition.topic].missed += partition.missed;
      sums[partition.topic].lag_time = std::max(sums[partition.topic].lag_time, partition.lag_time);
    }
    for (const auto& [topic, sum] : sums) {
      const std::string labels = name + ',' + label("topic", topic);
      lag.sample(sum.lag, labels);
      lag_time.sample(Seconds{sum.lag_time}.count(), labels);
      missed.sample(sum.missed, labels);
      unplaced.sample(without_position[topic], labels);
    }
    for (const auto& [client, time] : group.readers) {
      const std::string labels =
          fmt::format("{},{},{},{}", name, label("member", client.id), label("client", client.name),
                      label("host", client.host));
      since_ack.sample(Seconds{time}.count(), labels);
      member_lag.sample(Seconds{lag_by_member[client.id]}.count(), labels);
    }
    members.sample(group.members, name);
    out.count_memory();
    co_return true;
  };
  co_await admin.for_each_group("", add);
}

void add_cold_store(Exposition& out, const ColdStats& cold) {
  out.family("cold_store_up", "gauge", "1 while records can move to the cold store and back.")
      .sample(cold.trouble.empty() ? 1 : 0);
  out.family("cold_objects", "gauge", "Objects that hold records.").sample(cold.objects);
  out.family("cold_uploaded_bytes_total", "counter", "Bytes sent to the cold store.")
      .sample(cold.uploaded_bytes);
  out.family("cold_fetches_total", "counter", "Requests that have brought records back.")
      .sample(cold.fetches);
  out.family("cold_fetched_bytes_total", "counter", "Their bytes.").sample(cold.fetched_bytes);
  out.family("cold_cache_bytes", "gauge", "Memory for cold records that are being read.")
      .sample(cold.cached_bytes);
}

void add_broker(Exposition& out, const BrokerStats& stats) {
  Family& durations = out.family("commit_duration_seconds", "histogram",
                                 "From a notification's arrival at the broker to its answer.");
  std::uint64_t commits = 0;
  for (std::size_t index = 0; index < stats.commits_by_time.size(); ++index) {
    const std::string bound = index < commit_time_bounds.size()
                                  ? fmt::format("{}", Seconds{commit_time_bounds.at(index)}.count())
                                  : "+Inf";
    durations.sample(commits += stats.commits_by_time[index], label("le", bound), "_bucket");
  }
  durations.sample(Seconds{stats.commit_time}.count(), "", "_sum");
  durations.sample(commits, "", "_count");
  out.family("connections", "gauge", "Clients on the native protocol, the gateways among them.")
      .sample(stats.connections);
  out.family("disk_size_bytes", "gauge", "Size of the data directory's file system.")
      .sample(stats.disk_bytes);
  out.family("disk_free_bytes", "gauge", "Room that is left on it.").sample(stats.disk_free_bytes);
  Family& errors =
      out.family("errors_total", "counter",
                 "Requests and connections that were refused, and failures of the catalog.");
  errors.sample(stats.refused_requests, label("kind", "request"));
  errors.sample(stats.refused_connections, label("kind", "connection"));
  errors.sample(stats.catalog_failures, label("kind", "catalog"));
  if (stats.cold) add_cold_store(out, *stats.cold);
}

}  // namespace

Async<std::string> render_metrics(const Call& call, async::MemoryBudget::Share& memory) {
  const Services& services = call.services;
  async::Admin& admin = call.admin();
  Exposition out{memory};
  co_await add_topics(out, admin);
  co_await add_groups(out, admin);
  add_broker(out, co_await admin.stats());
  Family& http_errors =
      out.family("http_errors_total", "counter", "HTTP requests that were refused or failed.");
  http_errors.sample(services.answers[4], label("class", "4xx"));
  http_errors.sample(services.answers[5], label("class", "5xx"));
  if (services.udp_counts) {
    const UdpCounts udp = services.udp_counts();
    Family& datagrams =
        out.family("udp_datagrams_total", "counter", "Datagrams, by what became of them.");
    for (const auto& [fate, count] : {std::pair{"stored", udp.stored},
                                      {"malformed", udp.malformed},
                                      {"refused", udp.refused},
                                      {"dropped", udp.dropped}})
      datagrams.sample(count, label("fate", fate));
  }
  co_return out.take_text();
}

}  // namespace runnel::gateway
