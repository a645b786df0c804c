// The metrics, the console, and what the console alone needs.
#include <boost/algorithm/string/replace.hpp>

#include "gateway/assets.h"
#include "gateway/services.h"
#include "stream/durability.h"

namespace runnel::gateway {
namespace {

constexpr std::size_t most_console_rows = 500;
constexpr std::size_t most_topics_named = 5;

void show_console(const Call& call) {
  const std::string nonce = random_secret();
  const std::string policy = fmt::format(
      "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; "
      "img-src data:; "
      "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
      nonce);
  call.exchange.respond({200,
                         "text/html; charset=utf-8",
                         boost::replace_all_copy(std::string{console_page()}, "{{nonce}}", nonce),
                         {{"Content-Security-Policy", policy}}});
}

void list_clients(Admin& admin, const Call& call) {
  boost::json::array clients;
  for (const ClientInfo& client : admin.stats().clients) {
    clients.push_back({{"id", client.id},
                       {"address", client.address},
                       {"access", client.access == Access::direct ? "direct" : "relayed"},
                       {"connected_at", format_time(client.connected_at)},
                       {"writers", client.writers},
                       {"subscriptions", client.subscriptions}});
  }
  call.answer(boost::json::object{{"clients", std::move(clients)}});
}

boost::json::value topics_overview(Admin& admin) {
  boost::json::array first;
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
  std::uint64_t all_records = 0;
  std::uint64_t all_bytes = 0;
  for_each_topic(admin, "", [&](const TopicInfo& topic) {
    if (count++ < most_console_rows) {
      first.push_back({{"name", topic.name},
                       {"durability", format_durability(topic.durability)},
                       {"partitions", topic.partitions.size()},
                       {"records", topic.records()},
                       {"bytes", topic.bytes}});
    }
    bytes += topic.bytes;
    all_records += committed_records(topic);
    all_bytes += topic.committed_bytes;
    return true;
  });
  return {{"count", count},
          {"bytes", bytes},
          {"committed_records", all_records},
          {"committed_bytes", all_bytes},
          {"first", std::move(first)}};
}

boost::json::value group_row(const GroupInfo& group) {
  boost::json::array topics;
  for (const GroupPartition& partition : group.partitions) {
    if (topics.size() == most_topics_named) break;
    if (topics.empty() || topics.back().get_string() != partition.topic)
      topics.emplace_back(partition.topic);
  }
  return {{"name", group.name},
          {"topics", std::move(topics)},
          {"members", group.members},
          {"lag", group.lag()},
          {"missed", group.missed()}};
}

boost::json::value groups_overview(Admin& admin) {
  boost::json::array first;
  for_each_group(admin, "", [&](const GroupInfo& group) {
    first.push_back(group_row(group));
    return first.size() < most_console_rows;
  });
  std::uint64_t count = 0;
  for (auto page = admin.list_groups_after(""); !page.empty();
       page = admin.list_groups_after(page.back()))
    count += page.size();
  return {{"count", count}, {"first", std::move(first)}};
}

void show_overview(Admin& admin, const Call& call) {
  call.answer({{"topics", topics_overview(admin)}, {"groups", groups_overview(admin)}});
}

}  // namespace

void add_watch_routes(Routes& routes, Services& services) {
  routes.insert(
      routes.end(),
      {{"GET", "/console", Needs::page, show_console},
       {"GET", "/metrics", Needs::token,
        [&](const Call& call) {
          call.exchange.respond(
              {200, "text/plain; version=0.0.4; charset=utf-8", render_metrics(services)});
        }},
       {"GET", "/v1/overview", Needs::reading,
        [&](const Call& call) { show_overview(services.clients.admin, call); }},
       {"GET", "/v1/clients", Needs::reading,
        [&](const Call& call) { list_clients(services.clients.admin, call); }},
       {"GET", "/v1/openapi.yaml", Needs::reading,
        [](const Call& call) {
          call.exchange.respond({200, "application/yaml", std::string{openapi_file()}});
        }},
       {"POST", "/v1/console-links", Needs::token, [&](const Call& call) {
          call.answer(boost::json::object{{"link", services.guard.new_link(call.exchange)}}, 201);
        }}});
}

}  // namespace runnel::gateway
