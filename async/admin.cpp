#include "async/admin.h"

#include <runnel/units.h>

namespace runnel::async {

Admin Admin::on_behalf_of(const std::string& user, const std::string& address) const {
  Admin acting{connection_};
  acting.behalf_ = {.user = user, .address = address};
  return acting;
}

template <class Request>
Async<KnownTopic> Admin::ask_for_topic(Request request) {
  const wire::TopicStateT state = co_await ask<wire::TopicStateT>(std::move(request));
  co_return from_wire(state);
}

Async<KnownTopic> Admin::create_topic(std::string_view name, const TopicSettings& settings,
                                      Creation creation) {
  return ask_for_topic(create_request(name, settings, creation));
}

Async<KnownTopic> Admin::describe_topic(std::string_view name) {
  return ask_for_topic(describe_topic_request(name));
}

Async<KnownTopic> Admin::alter_topic(std::string_view name, const TopicSettings& settings) {
  return ask_for_topic(alter_request(name, settings));
}

Async<std::optional<KnownTopic>> Admin::find_topic(std::string_view name) {
  try {
    co_return co_await describe_topic(name);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unknown_topic) throw;
  }
  co_return std::nullopt;
}

// The calls below name the topic by its key, so that a request that is resent cannot hit a new
// topic of the same name.

Async<> Admin::compact_topic(std::string_view name, Waiter& waiter) {
  const KnownTopic topic = co_await describe_topic(name);
  for (wire::CompactTopicT request{.topic = topic.key}; !waiter.cancelled();) {
    const wire::CompactingT progress = co_await ask<wire::CompactingT>(request);
    if (progress.done) co_return;
    request.goal = progress.goal;
    co_await waiter.sleep_for(compaction_poll_interval);
  }
}

Async<Offset> Admin::locate(const KnownTopic& topic, std::uint32_t partition, From from) {
  const wire::LocateT request = locate_request(topic.key, {partition}, from);
  const wire::LocatedT located = co_await ask<wire::LocatedT>(request);
  co_return located.offsets.at(partition);
}

Async<> Admin::clean_topic(std::string_view name) {
  const KnownTopic topic = co_await describe_topic(name);
  const wire::CleanTopicT request{.topic = topic.key};
  co_await ask(request);
}

Async<> Admin::delete_topic(std::string_view name) {
  const KnownTopic topic = co_await describe_topic(name);
  const wire::DeleteTopicT request{.topic = topic.key};
  co_await ask(request);
}

Async<> Admin::for_each_topic(std::string name,
                              std::function<Async<bool>(const TopicInfo&)> visit) {
  for (wire::ListTopicsT request{.after = std::move(name)};;) {
    const wire::TopicPageT page = co_await ask<wire::TopicPageT>(request);
    if (page.topics.empty()) co_return;
    for (const TopicInfo& topic : from_wire(page)) {
      if (!co_await visit(topic)) co_return;
    }
    request.after = page.topics.back()->name;
  }
}

Async<wire::GroupT> Admin::read_group(wire::DescribeGroupT request) {
  wire::GroupT group;
  for (bool has_more = true; has_more;) {
    wire::GroupT page = co_await ask<wire::GroupT>(request);
    has_more = add_page(group, std::move(page), request);
  }
  co_return group;
}

Async<GroupInfo> Admin::describe_group(std::string_view name) {
  const wire::DescribeGroupT request = describe_group_request(name);
  wire::GroupT group = co_await read_group(request);
  co_return from_wire(std::move(group));
}

Async<std::optional<GroupInfo>> Admin::find_group(std::string_view name) {
  try {
    co_return co_await describe_group(name);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unknown_group) throw;
  }
  co_return std::nullopt;
}

Async<> Admin::reset_group(std::string_view name, From to, const GroupScope& scope) {
  std::set<std::string> topics;
  if (scope.topic) {
    topics.insert(*scope.topic);
  } else {
    topics = topics_of(co_await describe_group(name));
  }
  std::vector<std::uint64_t> keys;
  for (const std::string& topic : topics) {
    const KnownTopic known = co_await describe_topic(topic);
    keys.push_back(known.key);
  }
  co_await ask(reset_request(name, keys, scope.partition, to));
}

Async<> Admin::delete_group(std::string_view name) {
  const GroupInfo group = co_await describe_group(name);
  const wire::DeleteGroupT request{.name = group.name};
  co_await ask(request);
}

Async<> Admin::evict_member(std::string_view group, std::string_view member) {
  const GroupInfo before = co_await describe_group(group);
  co_await ask(evict_request(before, member));
}

Async<> Admin::forget_topic(std::string_view group, std::string_view topic) {
  const GroupInfo before = co_await describe_group(group);
  const KnownTopic known = co_await describe_topic(topic);
  co_await ask(forget_request(before, known));
}

Async<> Admin::for_each_group(std::string name,
                              std::function<Async<bool>(const GroupInfo&)> visit) {
  for (wire::ListGroupsT request{.after = std::move(name)};;) {
    const wire::GroupPageT page = co_await ask<wire::GroupPageT>(request);
    if (page.names.empty()) co_return;
    for (const std::string& listed : page.names) {
      const std::optional<GroupInfo> group = co_await find_group(listed);
      if (!group) continue;
      if (!co_await visit(*group)) co_return;
    }
    request.after = page.names.back();
  }
}

Async<BrokerStats> Admin::stats() {
  const wire::GetStatsT request;
  const wire::StatsT sent = co_await ask<wire::StatsT>(request);
  BrokerStats stats = from_wire(sent);
  const Completion<> measured;
  connection_.loop().offload([&stats, info = connection_.info()] { measure_disk(info, stats); },
                             measured);
  co_await measured.result();
  co_return stats;
}

Async<Admin::Trouble> Admin::trouble() {
  const BrokerStats facts = co_await stats();
  Trouble found{facts.trouble, facts.cold ? facts.cold->trouble : "", facts.rewriting_trouble};
  if (found.storing.empty() && facts.disk_free_bytes < 1_MiB)
    found.storing = "the data directory is full or read-only";
  co_return found;
}

}  // namespace runnel::async
