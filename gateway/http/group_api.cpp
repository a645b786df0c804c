// Groups: managing them, and their positions for those who read over HTTP.

#include "gateway/http/reading.h"

namespace runnel::gateway {
namespace {

Async<Response> list_groups(Call& call) {
  Listing listing = co_await Listing::open(call, "groups");
  const auto add = [&](const GroupInfo& group) { return listing.add(json_forms::to_json(group)); };
  co_await call.admin().for_each_group(listing.after(), add);
  co_return co_await listing.finish();
}

Async<Response> describe_group(Call& call) {
  const GroupInfo group = co_await call.admin().describe_group(call.name);
  co_return json_response(json_forms::to_json(group));
}

Async<Response> reset_group(Call& call) {
  const Fields fields = co_await call.fields();
  fields.allow_only({"to", "event_time", "topic", "partition"});
  const GroupScope scope{fields.text("topic"), fields.number("partition", 0, UINT32_MAX)};
  const std::optional<Timestamp> event = fields.time("event_time");
  if (event && fields.find("to") != nullptr)
    throw Refusal{400, "'event_time' cannot be given with 'to'"};
  const From to = event ? From::event_time(*event) : place_in(fields, "to", From::start());
  co_await call.admin().reset_group(call.name, to, scope);
  co_return co_await describe_group(call);
}

Async<Response> evict_member(Call& call) {
  const Fields fields = co_await call.fields();
  fields.allow_only({"member"});
  const std::string member = fields.required_text("member");
  co_await call.admin().evict_member(call.name, member);
  co_return no_content();
}

Async<Response> forget_topic(Call& call) {
  const Fields fields = co_await call.fields();
  fields.allow_only({"topic"});
  const std::string topic = fields.required_text("topic");
  co_await call.admin().forget_topic(call.name, topic);
  co_return no_content();
}

Async<> store_places(Call& call, const std::string& group, const KnownTopic& topic,
                     const async::Places& places) {
  wire::StorePositionsT request;
  request.group = group;
  for (const auto& [partition, offset] : places) {
    request.positions.push_back(std::make_unique<wire::PositionT>(
        wire::PositionT{.topic = topic.key, .partition = partition, .offset = offset}));
  }
  co_await call.admin().ask(std::move(request));
}

Async<Response> ack_records(Call& call) {
  const Fields fields = co_await call.fields();
  fields.allow_only({"topic", "topic_id", "partition", "next_offset"});
  const std::string name = fields.required_text("topic");
  const auto partition =
      static_cast<std::uint32_t>(fields.number("partition", 0, UINT32_MAX).value_or(0));
  const std::optional<Offset> next = fields.number("next_offset", 0, INT64_MAX);
  if (!next) throw Refusal{400, "'next_offset' is missing"};
  const KnownTopic topic = co_await call.admin().describe_topic(name);
  if (fields.find("partition") == nullptr && topic.partitions() > 1)
    throw Refusal{400, "the topic has several partitions: name one with 'partition'"};
  if (const auto id = fields.text("topic_id"); id && *id != topic.info.id.to_string())
    throw naming_topic({ErrorCode::topic_deleted, ""}, name);
  check_partition(name, partition, topic.partitions());
  const async::Places place{{partition, checked_offset(topic.info, partition, *next)}};
  co_await store_places(call, call.name, topic, place);
  co_return no_content();
}

void to_manage(const KnownUser& user, const std::string& group) {
  user.require(Right::manage, On::group, group);
}

void to_join(const KnownUser& user, const std::string& group) {
  user.require(Right::read, On::group, group);
}

}  // namespace

Async<async::Places> places_of_group(Call& call, const KnownTopic& topic, From from) {
  // This may store positions, so it needs a token. A browser's key allows only reading.
  std::ignore = call.services.guard.identify(call.exchange, Needs::token,
                                             call.services.visitors->administrator());
  wire::DescribeGroupT request = describe_group_request(call.text_parameter("group"));
  request.with_times = false;
  request.first = topic.key;
  request.alone = true;
  to_join(call.visit->user(), request.name);
  wire::GroupT group;
  try {
    group = co_await call.admin().ask<wire::GroupT>(request);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unknown_group) throw;
  }
  if (group.members > 0)
    throw make_error(ErrorCode::conflict, "group {} is being read by {} of its members",
                     quote(request.name), group.members);
  async::Places places;
  for (const auto& entry : group.topics) {
    for (std::uint32_t index = 0; index < entry->positions.size(); ++index) {
      if (entry->positioned.at(index) && index < topic.partitions())
        places[index] = entry->positions[index];
    }
  }
  async::Places fresh;
  for (std::uint32_t index = 0; index < topic.partitions(); ++index) {
    if (places.contains(index)) continue;
    const Offset offset = co_await offset_at(call.services.clients.admin, topic, index, from);
    fresh[index] = offset;
  }
  if (!fresh.empty()) co_await store_places(call, request.name, topic, fresh);
  places.merge(fresh);
  co_return places;
}

Routes group_routes() {
  return {{"GET", "/v1/groups", Needs::reading, left_to_the_broker, list_groups},
          {"GET", "/v1/groups/{}", Needs::reading, left_to_the_broker, describe_group},
          {"DELETE", "/v1/groups/{}", Needs::token, left_to_the_broker,
           order<&async::Admin::delete_group>},
          {"POST", "/v1/groups/{}/reset", Needs::token, left_to_the_broker, reset_group},
          {"POST", "/v1/groups/{}/evict", Needs::token, to_manage, evict_member},
          {"POST", "/v1/groups/{}/forget", Needs::token, to_manage, forget_topic},
          {"POST", "/v1/groups/{}/ack", Needs::token, to_join, ack_records}};
}

}  // namespace runnel::gateway
