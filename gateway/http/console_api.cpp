// The console's page, and what it alone needs. Times are absolute, so that an answer stays the same
// for as long as nothing happens.

#include <boost/algorithm/string/replace.hpp>

#include "gateway/http/assets.h"
#include "gateway/http/console_records.h"
#include "gateway/http/services.h"
#include "stream/base/durability.h"

namespace runnel::gateway {
namespace {

constexpr std::uint32_t rows_per_page = 50;
// The broker ranks groups by their lag in records, which is quick. This many of the worst are then
// ranked by their lag in time.
constexpr std::uint32_t most_ranked_groups = 200;

Async<Response> show_console(Call& /*call*/) { co_return console_response(200); }

Async<Response> make_link(Call& call) {
  co_return json_response(
      boost::json::object{
          {"link", call.services.guard.new_link(call.exchange, call.visit->credential())}},
      201);
}

Async<Response> sign_out(Call& call) {
  call.services.guard.sign_out(call.exchange);
  co_return Response{204};
}

Async<wire::TopicPageT> search_topics(Call& call, std::string_view prefix) {
  wire::ListTopicsT request;
  request.after = std::string{prefix} + call.text_parameter("after");
  request.pattern = std::string{prefix} + '*';
  request.containing = call.text_parameter("search");
  request.most = rows_per_page + 1;
  request.with_totals = true;
  return call.admin().ask<wire::TopicPageT>(std::move(request));
}

Async<Response> show_summary(Call& call) {
  const wire::TopicPageT totals = co_await search_topics(call, "");
  const KnownUser& user = call.visit->user();
  boost::json::object summary{{"user", user.name},
                              {"topics", totals.count},
                              {"bytes", totals.bytes},
                              {"cold_bytes", totals.cold_bytes},
                              {"committed_records", totals.committed_records},
                              {"committed_bytes", totals.committed_bytes},
                              {"may_monitor", user.may_monitor()}};
  if (user.may_monitor()) {
    const async::Admin::Trouble trouble = co_await call.admin().trouble();
    summary["trouble"] = escape(trouble.storing);
    summary["cold_trouble"] = escape(trouble.cold);
    summary["rewriting_trouble"] = escape(trouble.rewriting);
  }
  co_return json_response(summary);
}

/// One row more than a page is asked for, to learn whether there are more. This cuts that row off.
Response page_of(const wire::TopicPageT& page, boost::json::array rows) {
  // The broker ends a page early if its topics have very many partitions.
  std::size_t partitions = 0;
  for (const auto& topic : page.topics) partitions += topic->end_offsets.size();
  const bool has_more = rows.size() > rows_per_page ||
                        (partitions >= wire::partitions_per_page && rows.size() < page.count);
  rows.resize(std::min<std::size_t>(rows.size(), rows_per_page));
  return json_response({{"count", page.count}, {"more", has_more}, {"rows", std::move(rows)}});
}

Async<Response> show_topics(Call& call) {
  const wire::TopicPageT page = co_await search_topics(call, "");
  boost::json::array rows;
  for (const TopicInfo& topic : from_wire(page)) {
    rows.push_back({{"name", topic.name},
                    {"durability", format_durability(topic.durability)},
                    {"partitions", topic.partitions.size()},
                    {"records", topic.records()},
                    {"bytes", topic.bytes},
                    {"cold_bytes", topic.cold_bytes}});
  }
  co_return page_of(page, std::move(rows));
}

Async<Response> show_queues(Call& call) {
  const wire::TopicPageT page = co_await search_topics(call, queue_prefix);
  boost::json::array rows;
  for (const auto& topic : page.topics) {
    const std::string name = topic->name.substr(queue_prefix.size());
    try {
      const QueueInfo info = co_await queue::Queues::describe(call.admin(), name);
      rows.push_back(json_forms::to_json(info));
    } catch (const Error& error) {
      rows.push_back({{"name", name}, {"error", escape(error.what())}});
    }
  }
  co_return page_of(page, std::move(rows));
}

/// In milliseconds since 1970, or null for a time of 0.
boost::json::value time_before(const GroupInfo& group, Duration time) {
  return time == 0s ? boost::json::value{}
                    : boost::json::value((group.described_at - time).time_since_epoch() / 1ms);
}

boost::json::object group_row(const GroupInfo& group) {
  const std::set<std::string> topics = topics_of(group);
  return {{"name", group.name},
          {"topics", topics.size()},
          {"first_topic", topics.empty() ? "" : *topics.begin()},
          {"members", group.members},
          {"lag", group.lag()},
          {"waiting_since", time_before(group, group.lag_time())},
          {"missed", group.missed()}};
}

Async<Response> show_groups(Call& call) {
  wire::ListGroupsT request;
  request.containing = call.text_parameter("search");
  request.worst = most_ranked_groups;
  const wire::GroupPageT page = co_await call.admin().ask<wire::GroupPageT>(request);
  std::multimap<Timestamp, boost::json::object> ranked;
  for (const std::string& name : page.names) {
    const std::optional<GroupInfo> group = co_await call.admin().find_group(name);
    if (group)
      ranked.emplace(group->lag() > 0 ? group->described_at - group->lag_time() : Timestamp::max(),
                     group_row(*group));
  }
  boost::json::array rows;
  for (auto& [since, row] : ranked) rows.push_back(std::move(row));
  co_return json_response({{"count", page.count}, {"rows", std::move(rows)}});
}

Async<Response> show_group(Call& call) {
  const GroupInfo group = co_await call.admin().describe_group(call.name);
  boost::json::object answer = group_row(group);
  boost::json::array partitions;
  for (const GroupPartition& one : group.partitions) {
    partitions.push_back({{"topic", one.topic},
                          {"partition", one.partition},
                          {"position", json_forms::position_of(one)},
                          {"end_offset", one.end_offset},
                          {"lag", one.lag},
                          {"missed", one.missed},
                          {"waiting_since", time_before(group, one.lag_time)},
                          {"member", one.member}});
  }
  boost::json::array readers;
  for (const auto& [client, since_ack] : group.readers) {
    readers.push_back(json_forms::to_json(client));
    readers.back().get_object()["last_ack"] = time_before(group, since_ack);
  }
  answer["partitions"] = std::move(partitions);
  answer["readers"] = std::move(readers);
  co_return json_response(answer);
}

}  // namespace

Response console_response(unsigned status) {
  const std::string nonce = random_secret();
  const std::string policy = fmt::format(
      "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; "
      "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
      nonce);
  Response response{status,
                    "text/html; charset=utf-8",
                    boost::replace_all_copy(std::string{console_page()}, "{{nonce}}", nonce),
                    {{"Content-Security-Policy", policy}}};
  if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return response;
}

Routes console_routes() {
  return {{"GET", "/console", Needs::page, left_to_the_broker, show_console},
          {"GET", "/console/", Needs::page, left_to_the_broker, show_console},
          {"POST", "/console/sign-out", Needs::reading, left_to_the_broker, sign_out},
          {"POST", "/v1/console-links", Needs::token, left_to_the_broker, make_link},
          {"GET", "/console/summary", Needs::reading, left_to_the_broker, show_summary},
          {"GET", "/console/topics", Needs::reading, left_to_the_broker, show_topics},
          {"GET", "/console/topics/{}", Needs::reading, on_topic<Right::read>, preview_records},
          {"GET", "/console/queues", Needs::reading, left_to_the_broker, show_queues},
          {"GET", "/console/groups", Needs::reading, left_to_the_broker, show_groups},
          {"GET", "/console/groups/{}", Needs::reading, left_to_the_broker, show_group}};
}

}  // namespace runnel::gateway
