// Metadata, and the making, growing and deleting of topics.
#include <runnel/format/segment.h>

#include "gateway/kafka/call.h"

namespace runnel::kafka {
namespace {

constexpr Meanings about_metadata{.unavailable = Code::leader_not_available};
constexpr Meanings about_a_new_topic{.invalid_argument = Code::invalid_config,
                                     .conflict = Code::topic_already_exists};
constexpr Meanings about_more_partitions{.invalid_argument = Code::invalid_partitions,
                                         .conflict = Code::invalid_partitions};
constexpr std::int32_t by_default = -1;

// Any topic that exists can be used. A new one needs a name that Kafka takes, apart from the '/'.
void check_new_name(const std::string& name) {
  constexpr std::size_t longest = 249;
  constexpr std::string_view allowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/";
  if (name.empty() || name.size() > longest || name == "." || name == ".." ||
      name.find_first_not_of(allowed) != std::string::npos) {
    throw Refusal{Code::invalid_topic,
                  "a new topic's name has 1 to 249 ASCII letters, digits, '.', '_', '-' or '/'"};
  }
}

void check_count(std::int64_t partitions) {
  if (partitions < 1 || partitions > format::max_partitions)
    throw Refusal{Code::invalid_partitions, "a topic has 1 to {} partitions",
                  format::max_partitions};
}

void add_partitions(Metadata::Topic& entry, const TopicInfo& topic, std::int32_t node) {
  for (const PartitionInfo& partition : topic.partitions) {
    entry.partitions.push_back({.index = static_cast<std::int32_t>(partition.index),
                                .leader = node,
                                .replicas = {node},
                                .replicas_in_sync = {node}});
  }
}

Async<> describe_or_make(Requester& requester, Metadata::Topic& entry, bool may_create) {
  std::optional<KnownTopic> topic = co_await requester.admin.find_topic(entry.name);
  if (!topic) {
    requester.services.topics.doubt(entry.name);
    check_new_name(entry.name);
    if (!may_create || !requester.user().may(Right::write, On::topic, entry.name))
      throw Refusal{Code::unknown_topic_or_partition, "there is no such topic"};
    const TopicSettings defaults;
    topic = co_await requester.admin.create_topic(entry.name, defaults, Creation::on_first_use);
  }
  requester.services.topics.learn(*topic);
  add_partitions(entry, topic->info, requester.node());
}

Configs configs_in(const CreateTopics::Topic& wanted) {
  Configs configs;
  for (const auto& [name, value] : wanted.configs) {
    if (!value) throw Refusal{Code::invalid_config, "{} has no value", quote(name)};
    configs[name] = *value;
  }
  return configs;
}

/// Nothing for the broker's default.
std::optional<std::uint32_t> partitions_in(const CreateTopics::Topic& wanted) {
  if (!wanted.placements.empty() &&
      (wanted.partitions != by_default || wanted.replicas != by_default))
    throw Refusal{Code::invalid_request, "a topic has either counts or an assignment of replicas"};
  if (wanted.replicas < 1 && wanted.replicas != by_default)
    throw Refusal{Code::invalid_replication_factor, "the replication factor must be at least 1"};
  if (wanted.placements.empty() && wanted.partitions == by_default) return std::nullopt;
  const std::int64_t count =
      wanted.placements.empty() ? wanted.partitions : std::ssize(wanted.placements);
  check_count(count);
  return count;
}

Async<> create_topic(Requester& requester, const CreateTopics::Topic& wanted, bool only_validate) {
  requester.user().require(Right::manage, On::topic, wanted.name);
  check_new_name(wanted.name);
  const async::Mutex::Lock lock = co_await requester.services.managing.lock();
  const std::optional<KnownTopic> existing = co_await requester.admin.find_topic(wanted.name);
  if (existing)
    throw Refusal{Code::topic_already_exists, "Topic {} already exists.", quote(wanted.name)};
  const std::optional<std::uint32_t> partitions = partitions_in(wanted);
  const Configs configs = configs_in(wanted);
  const std::uint32_t count =
      partitions.value_or(requester.services.options.topic_defaults.partitions.value_or(1));
  refuse_size_for_each(configs, count);
  TopicSettings settings = settings_for(configs, count, Durability::durable);
  settings.partitions = settings.retain_bytes > 0U ? count : partitions;
  if (only_validate) co_return;
  wire::CreateTopicT request = create_request(wanted.name, settings, Creation::asked_for);
  request.note = to_note(configs, count);
  const wire::TopicStateT state =
      co_await requester.admin.ask<wire::TopicStateT>(std::move(request));
  requester.services.topics.learn(from_wire(state));
}

Async<> grow_topic(Requester& requester, const CreatePartitions::Topic& wanted,
                   bool only_validate) {
  requester.user().require(Right::manage, On::topic, wanted.name);
  const async::Mutex::Lock lock = co_await requester.services.managing.lock();
  const KnownTopic topic = co_await requester.admin.describe_topic(wanted.name);
  if (std::cmp_less_equal(wanted.partitions, topic.partitions()))
    throw Refusal{Code::invalid_partitions, "the topic has {} partitions already",
                  topic.partitions()};
  check_count(wanted.partitions);
  if (wanted.placements &&
      wanted.placements->size() + topic.partitions() != std::size_t(wanted.partitions))
    throw Refusal{Code::invalid_replica_assignment, "each new partition needs one assignment"};
  if (topic.info.compact && topic.info.bytes > 0)
    throw Refusal{Code::invalid_partitions, "a compacted topic with records cannot get partitions"};
  const Configs configs = configs_of(topic.info, topic.note);
  if (topic.partitions() == 1) refuse_size_for_each(configs, wanted.partitions);
  const TopicSettings settings{
      .partitions = wanted.partitions,
      .retain_bytes = settings_for(configs, wanted.partitions, topic.info.durability).retain_bytes};
  if (!only_validate) co_await requester.admin.alter_topic(wanted.name, settings);
}

Async<> delete_topic(Requester& requester, const std::string& name) {
  co_await requester.admin.delete_topic(name);
  requester.services.topics.doubt(name);
}

}  // namespace

Async<Metadata::Response> answer(Requester& requester, const Metadata& request) {
  const Address address = requester.advertised();
  const std::int32_t node = requester.node();
  Metadata::Response response{
      .brokers = {{.node = node, .host = address.host, .port = address.port}},
      .cluster = requester.services.cluster,
      .controller = node};
  if (!request.topics || (requester.header.version == 0 && request.topics->empty())) {
    const auto add = [&](const TopicInfo& topic) -> Async<bool> {
      add_partitions(response.topics.emplace_back(Metadata::Topic{.name = topic.name}), topic,
                     node);
      co_return true;
    };
    const std::string from_the_first;
    co_await requester.admin.for_each_topic(from_the_first, add);
    co_return response;
  }
  for (std::set<std::string_view> seen; const std::string& name : *request.topics) {
    if (!seen.insert(name).second) continue;
    Metadata::Topic& entry = response.topics.emplace_back(Metadata::Topic{.name = name});
    const Status status = co_await requester.attempt(
        describe_or_make(requester, entry, request.may_create), about_metadata);
    entry.error = status.code;
  }
  co_return response;
}

Async<CreateTopics::Response> answer(Requester& requester, const CreateTopics& request) {
  std::map<std::string_view, std::size_t> mentions;
  for (const CreateTopics::Topic& wanted : request.topics) ++mentions[wanted.name];
  CreateTopics::Response response;
  for (const CreateTopics::Topic& wanted : request.topics) {
    const std::size_t count = std::exchange(mentions[wanted.name], 0);
    Status status{Code::invalid_request, "the request names the topic twice"};
    if (count == 1)
      status = co_await requester.attempt(create_topic(requester, wanted, request.only_validate),
                                          about_a_new_topic);
    if (count > 0) response.topics.push_back({wanted.name, status.code, status.message});
  }
  co_return response;
}

Async<CreatePartitions::Response> answer(Requester& requester, const CreatePartitions& request) {
  CreatePartitions::Response response;
  for (const CreatePartitions::Topic& wanted : request.topics) {
    const Status status = co_await requester.attempt(
        grow_topic(requester, wanted, request.only_validate), about_more_partitions);
    response.topics.push_back({wanted.name, status.code, status.message});
  }
  co_return response;
}

Async<DeleteTopics::Response> answer(Requester& requester, const DeleteTopics& request) {
  DeleteTopics::Response response;
  for (const std::string& name : request.topics) {
    const Status status = co_await requester.attempt(delete_topic(requester, name), about_a_topic);
    response.topics.push_back({name, status.code});
  }
  co_return response;
}

}  // namespace runnel::kafka
