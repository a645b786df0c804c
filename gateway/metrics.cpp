#include <fmt/format.h>

#include "gateway/services.h"

namespace runnel::gateway {
namespace {

class Exposition {
 public:
  void family(std::string_view name, std::string_view type, std::string_view help) {
    name_ = name;
    text += fmt::format("# HELP runnel_{0} {1}\n# TYPE runnel_{0} {2}\n", name, help, type);
  }

  template <class Number>
  void sample(Number value, std::string_view labels = "", std::string_view suffix = "") {
    text += fmt::format("runnel_{}{}{} {}\n", name_, suffix,
                        labels.empty() ? "" : fmt::format("{{{}}}", labels), value);
  }

  std::string text;

 private:
  std::string_view name_;
};

// Names hold no line ends.
std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char character : value) {
    if (character == '"' || character == '\\') text += '\\';
    text += character;
  }
  return text + '"';
}

void add_topics(Exposition& out, const std::vector<TopicInfo>& topics) {
  const auto each = [&](const std::function<std::uint64_t(const TopicInfo&)>& figure) {
    for (const TopicInfo& topic : topics) out.sample(figure(topic), label("topic", topic.name));
  };
  out.family("topic_records_total", "counter", "Records committed since the topic was made.");
  each([](const TopicInfo& topic) {
    std::uint64_t records = 0;
    for (const PartitionInfo& partition : topic.partitions) records += partition.end_offset;
    return records;
  });
  out.family("topic_bytes_total", "counter", "Bytes committed since the topic was made.");
  each(&TopicInfo::committed_bytes);
  out.family("topic_stored_records", "gauge", "Records that can be read.");
  each(&TopicInfo::records);
  out.family("topic_stored_bytes", "gauge", "Bytes of the batches that can be read.");
  each(&TopicInfo::bytes);
}

void add_groups(Exposition& out, const std::vector<GroupInfo>& groups) {
  out.family("group_lag_records", "gauge", "Stored records ahead of the group's positions.");
  for (const GroupInfo& group : groups) {
    std::map<std::string_view, std::uint64_t> lags;
    for (const GroupPartition& partition : group.partitions) lags[partition.topic] += partition.lag;
    for (const auto& [topic, lag] : lags)
      out.sample(lag, label("group", group.name) + ',' + label("topic", topic));
  }
  out.family("group_members", "gauge", "Readers in the group.");
  for (const GroupInfo& group : groups) out.sample(group.members, label("group", group.name));
}

void add_broker(Exposition& out, const BrokerStats& stats) {
  using Seconds = std::chrono::duration<double>;
  out.family("commit_duration_seconds", "histogram",
             "From a notification's arrival at the broker to its answer.");
  std::uint64_t commits = 0;
  for (std::size_t index = 0; index < stats.commits_by_time.size(); ++index) {
    const std::string bound = index < commit_time_bounds.size()
                                  ? fmt::format("{}", Seconds{commit_time_bounds.at(index)}.count())
                                  : "+Inf";
    out.sample(commits += stats.commits_by_time[index], label("le", bound), "_bucket");
  }
  out.sample(Seconds{stats.commit_time}.count(), "", "_sum");
  out.sample(commits, "", "_count");
  out.family("connections", "gauge", "Clients on the native protocol, the gateways among them.");
  out.sample(stats.connections);
  out.family("disk_size_bytes", "gauge", "Size of the data directory's file system.");
  out.sample(stats.disk_bytes);
  out.family("disk_free_bytes", "gauge", "Room that is left on it.");
  out.sample(stats.disk_free_bytes);
  out.family("errors_total", "counter",
             "Requests and connections that were refused, and failures of the catalog.");
  out.sample(stats.refused_requests, label("kind", "request"));
  out.sample(stats.refused_connections, label("kind", "connection"));
  out.sample(stats.catalog_failures, label("kind", "catalog"));
}

}  // namespace

std::string render_metrics(Services& services) {
  Admin& admin = services.clients.admin;
  Exposition out;
  add_topics(out, admin.list_topics());
  add_groups(out, admin.list_groups());
  add_broker(out, admin.stats());
  out.family("http_errors_total", "counter", "HTTP requests that were refused or failed.");
  out.sample(services.answers[4].load(), label("class", "4xx"));
  out.sample(services.answers[5].load(), label("class", "5xx"));
  if (services.udp_counts) {
    const UdpCounts udp = services.udp_counts();
    out.family("udp_datagrams_total", "counter", "Datagrams, by what became of them.");
    for (const auto& [fate, count] : {std::pair{"stored", udp.stored},
                                      {"malformed", udp.malformed},
                                      {"refused", udp.refused},
                                      {"dropped", udp.dropped}})
      out.sample(count, label("fate", fate));
  }
  return std::move(out.text);
}

}  // namespace runnel::gateway
