// Describing and altering what Kafka calls configs.
#include "gateway/kafka/call.h"

namespace runnel::kafka {
namespace {

constexpr Meanings about_settings{.invalid_argument = Code::invalid_config,
                                  .conflict = Code::invalid_config};

Async<> describe_resource(Requester& requester, const DescribeConfigs::Resource& wanted,
                          std::vector<DescribeConfigs::Entry>& entries) {
  if (wanted.type == ResourceType::topic) {
    const KnownTopic topic = co_await requester.admin.describe_topic(wanted.name);
    entries = describe(configs_of(topic.info, topic.note));
  } else if (wanted.type == ResourceType::broker && !wanted.name.empty()) {
    entries = describe_broker(requester.services.options.topic_defaults,
                              requester.services.options.auto_create);
  } else if (wanted.type != ResourceType::broker) {
    throw Refusal{Code::invalid_request, "only topics and the broker have settings"};
  }
  std::erase_if(entries, [&](const DescribeConfigs::Entry& entry) {
    return wanted.keys && !wanted.keys->empty() &&
           std::ranges::count(*wanted.keys, entry.name) == 0;
  });
}

Configs altered(const Configs& /*before*/, const AlterConfigs::Resource& wanted) {
  Configs after;
  for (const auto& [name, value] : wanted.configs) {
    if (value) after[name] = *value;
  }
  return after;
}

Configs altered(Configs configs, const IncrementalAlterConfigs::Resource& wanted) {
  for (const IncrementalAlterConfigs::Change& change : wanted.changes) apply(configs, change);
  return configs;
}

template <class Resource>
Async<> alter_resource(Requester& requester, const Resource& wanted, bool only_validate) {
  if (wanted.type != ResourceType::topic)
    throw Refusal{Code::invalid_request, "only a topic's settings can be altered"};
  requester.user().require(Right::manage, On::topic, wanted.name);
  const async::Mutex::Lock lock = co_await requester.services.managing.lock();
  const KnownTopic topic = co_await requester.admin.describe_topic(wanted.name);
  const Configs before = configs_of(topic.info, topic.note);
  Configs after = altered(before, wanted);
  if (const auto size = after.find("retention.bytes");
      size != after.end() && std::ranges::count(before, *size) == 0)
    refuse_size_for_each(after, topic.partitions());
  // What is taken away goes back to the broker's default.
  for (const auto& setting :
       configs_of(requester.services.options.topic_defaults, topic.partitions())) {
    if (before.contains(setting.first)) after.insert(setting);
  }
  wire::AlterTopicT request = alter_request(wanted.name, changes_for(before, after, topic.info));
  request.note = to_note(after, topic.partitions());
  if (only_validate) co_return;
  const wire::TopicStateT state =
      co_await requester.admin.ask<wire::TopicStateT>(std::move(request));
  requester.services.topics.learn(from_wire(state));
}

template <class Request>
Async<typename Request::Response> alter_each(Requester& requester, const Request& request) {
  typename Request::Response response;
  for (const auto& wanted : request.resources) {
    const Status status = co_await requester.attempt(
        alter_resource(requester, wanted, request.only_validate), about_settings);
    response.resources.push_back({status.code, status.message, wanted.type, wanted.name});
  }
  co_return response;
}

}  // namespace

Async<DescribeConfigs::Response> answer(Requester& requester, const DescribeConfigs& request) {
  DescribeConfigs::Response response;
  for (std::set<std::pair<ResourceType, std::string_view>> seen;
       const DescribeConfigs::Resource& wanted : request.resources) {
    if (!seen.emplace(wanted.type, wanted.name).second) continue;
    DescribeConfigs::Outcome& outcome = response.resources.emplace_back();
    const Status status = co_await requester.attempt(
        describe_resource(requester, wanted, outcome.entries), about_settings);
    outcome.status = {status.code, status.message, wanted.type, wanted.name};
    for (DescribeConfigs::Entry& entry : outcome.entries) {
      if (!request.with_synonyms) entry.synonyms.clear();
    }
  }
  co_return response;
}

Async<AlterConfigs::Response> answer(Requester& requester, const AlterConfigs& request) {
  return alter_each(requester, request);
}

Async<IncrementalAlterConfigs::Response> answer(Requester& requester,
                                                const IncrementalAlterConfigs& request) {
  return alter_each(requester, request);
}

}  // namespace runnel::kafka
