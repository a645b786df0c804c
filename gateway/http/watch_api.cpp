// The metrics, the console, and what the console alone needs.
#include <boost/algorithm/string/replace.hpp>

#include "gateway/http/assets.h"
#include "gateway/http/services.h"
#include "stream/base/durability.h"

namespace runnel::gateway {
namespace {

constexpr std::size_t most_console_rows = 500;
constexpr std::size_t most_topics_named = 5;

Async<Response> show_console(Call& /*call*/) {
  const std::string nonce = random_secret();
  const std::string policy = fmt::format(
      "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; "
      "img-src data:; "
      "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
      nonce);
  co_return Response{200,
                     "text/html; charset=utf-8",
                     boost::replace_all_copy(std::string{console_page()}, "{{nonce}}", nonce),
                     {{"Content-Security-Policy", policy}}};
}

Async<Response> list_clients(Call& call) {
  const BrokerStats stats = co_await call.admin().stats();
  boost::json::array clients;
  for (const ClientInfo& client : stats.clients) {
    clients.push_back({{"id", client.id},
                       {"user", client.user},
                       {"address", client.address},
                       {"access", client.access == Access::direct ? "direct" : "relayed"},
                       {"connected_at", json_forms::format_time(client.connected_at)},
                       {"writers", client.writers},
                       {"subscriptions", client.subscriptions}});
  }
  co_return json_response(boost::json::object{{"clients", std::move(clients)}});
}

Async<boost::json::value> topics_overview(async::Admin& admin) {
  boost::json::array first;
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
  std::uint64_t all_records = 0;
  std::uint64_t all_bytes = 0;
  const auto add = [&](const TopicInfo& topic) -> Async<bool> {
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
    co_return true;
  };
  co_await admin.for_each_topic("", add);
  co_return boost::json::object{{"count", count},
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

Async<boost::json::value> groups_overview(async::Admin& admin) {
  boost::json::array first;
  const auto add = [&](const GroupInfo& group) -> Async<bool> {
    first.push_back(group_row(group));
    co_return first.size() < most_console_rows;
  };
  co_await admin.for_each_group("", add);
  std::uint64_t count = 0;
  for (std::string after;;) {
    const std::vector<std::string> page = co_await admin.groups_after(after);
    if (page.empty()) break;
    count += page.size();
    after = page.back();
  }
  co_return boost::json::object{{"count", count}, {"first", std::move(first)}};
}

Async<Response> show_overview(Call& call) {
  boost::json::value topics = co_await topics_overview(call.admin());
  boost::json::value groups = co_await groups_overview(call.admin());
  co_return json_response({{"topics", std::move(topics)}, {"groups", std::move(groups)}});
}

Async<Response> show_metrics(Call& call) {
  async::MemoryBudget::Share memory{call.services.clients.memory};
  Response response{200, "text/plain; version=0.0.4; charset=utf-8"};
  response.body = co_await render_metrics(call, memory);
  co_await call.exchange.respond(std::move(response));
  co_return already_sent();
}

Async<Response> show_openapi(Call& /*call*/) {
  co_return Response{200, "application/yaml", std::string{openapi_file()}};
}

Async<Response> make_link(Call& call) {
  co_return json_response(
      boost::json::object{
          {"link", call.services.guard.new_link(call.exchange, call.visit->credential())}},
      201);
}

}  // namespace

Routes watch_routes() {
  return {{"GET", "/console", Needs::page, left_to_the_broker, show_console},
          {"GET", "/metrics", Needs::token, to_monitor, show_metrics},
          {"GET", "/v1/overview", Needs::reading, to_monitor, show_overview},
          {"GET", "/v1/clients", Needs::reading, to_monitor, list_clients},
          {"GET", "/v1/openapi.yaml", Needs::reading, left_to_the_broker, show_openapi},
          {"POST", "/v1/console-links", Needs::token, to_monitor, make_link}};
}

}  // namespace runnel::gateway
